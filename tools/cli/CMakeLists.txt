find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)

# Each library is one translation unit, since nearly all of a file's compile time goes to fmt and nlohmann-json.
function(gatefold_add_cli_library name)
  add_library(${name} STATIC ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

gatefold_add_cli_library(gatefold_cli_files files/file_io.cpp files/json_output.cpp
                         files/names.cpp files/problems.cpp files/safetensors.cpp files/tensor_files.cpp)
target_include_directories(gatefold_cli_files PUBLIC .)
target_link_libraries(gatefold_cli_files PUBLIC gatefold_reference fmt::fmt-header-only
                      PRIVATE nlohmann_json::nlohmann_json)

gatefold_add_cli_library(
  gatefold_cli_commands check.cpp device_arrays.cpp devices.cpp
  run/run.cpp run/run_experts.cpp run/run_gemm.cpp run/run_recurrent.cpp run/run_sum.cpp run/stored_weights.cpp
  speed/bench.cpp speed/jobs.cpp speed/measure.cpp speed/search.cpp speed/tune.cpp speed/workload.cpp
  speed/experts_workload.cpp speed/gemm_workload.cpp speed/recurrent_workload.cpp speed/sum_workload.cpp)
target_compile_definitions(gatefold_cli_commands PUBLIC GATEFOLD_VERSION="${PROJECT_VERSION}")
target_link_libraries(gatefold_cli_commands PUBLIC gatefold_cli_files Threads::Threads)

add_executable(gatefold_cli main.cpp)
# Parsing options takes no time, and optimising CLI11 takes much.
target_compile_options(gatefold_cli PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
target_link_libraries(gatefold_cli PRIVATE gatefold_cli_commands CLI11::CLI11)
file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(gatefold_cli PROPERTIES OUTPUT_NAME gatefold INSTALL_RPATH "$ORIGIN/${library_from_command}")
install(TARGETS gatefold_cli)
