# The C API's tests. The installed packages are tested by the script `run`, with the project in consumer/.
add_executable(gatefold_c_api_tests c_api_test.cpp)
target_compile_options(gatefold_c_api_tests PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
target_link_libraries(gatefold_c_api_tests PRIVATE gatefold::gatefold gatefold_catch Threads::Threads)
add_test(NAME c_api COMMAND gatefold_c_api_tests)
