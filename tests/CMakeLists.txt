find_package(Catch2 REQUIRED)
find_package(Threads REQUIRED)

# Nearly all of a test file's compile time goes to Catch2, so by default each program is one unit.
if(NOT CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

# A test that does not see the user's tuning file. The command follows the name.
function(gatefold_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT GATEFOLD_TUNING_FILE=${PROJECT_BINARY_DIR}/no-tuning.json)
endfunction()

# For test code whose time goes to compiling it, not to running it.
set(unoptimised $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)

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
gatefold_add_test(gru gatefold_tests "[gru]")
gatefold_add_test(rnn gatefold_tests "[rnn]~[gru]")
gatefold_add_test(gemm gatefold_tests "[gemm]~[gru]~[rnn]")
gatefold_add_test(other gatefold_tests "~[gru]~[rnn]~[gemm]")

add_subdirectory(c_api)
add_subdirectory(devices)
add_subdirectory(docs)
add_subdirectory(safety)
if(GATEFOLD_BUILD_TOOLS)
  add_subdirectory(cli)
endif()
