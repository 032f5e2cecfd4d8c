find_package(Catch2 REQUIRED)
find_package(Threads REQUIRED)

# Catch2 with its main, behind catch.hpp.
add_library(gatefold_catch INTERFACE)
target_include_directories(gatefold_catch INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(gatefold_catch INTERFACE cxx_std_20)
target_compile_definitions(gatefold_catch INTERFACE GATEFOLD_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
if(NOT TARGET Catch2::Catch2WithMain) # Optional before version 3.
  file(CONFIGURE OUTPUT catch_main.cpp CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(gatefold_catch_main STATIC ${CMAKE_CURRENT_BINARY_DIR}/catch_main.cpp)
  target_link_libraries(gatefold_catch_main PUBLIC Catch2::Catch2)
  add_library(Catch2::Catch2WithMain ALIAS gatefold_catch_main)
endif()
target_link_libraries(gatefold_catch INTERFACE Catch2::Catch2WithMain)

add_library(gatefold_test_process STATIC process/process.cpp)
target_include_directories(gatefold_test_process PUBLIC .)
target_compile_features(gatefold_test_process PUBLIC cxx_std_20)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(gatefold_test_support STATIC ${sources})
target_link_libraries(gatefold_test_support PUBLIC gatefold_reference gatefold_catch Threads::Threads)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(gatefold_tests ${sources})
target_link_libraries(gatefold_tests PRIVATE gatefold_test_support)

# Every test case belongs to exactly one of these.
add_test(NAME gru COMMAND gatefold_tests "[gru]")
add_test(NAME gemm COMMAND gatefold_tests "[gemm]~[gru]")
add_test(NAME other COMMAND gatefold_tests "~[gru]~[gemm]")
set_tests_properties(gru gemm other PROPERTIES ENVIRONMENT GATEFOLD_TUNING_FILE=${CMAKE_CURRENT_BINARY_DIR}/no-tuning.json)

add_subdirectory(devices)
add_subdirectory(docs)
add_subdirectory(packaging)
add_subdirectory(safety)
if(GATEFOLD_BUILD_TOOLS)
  add_subdirectory(cli)
endif()
