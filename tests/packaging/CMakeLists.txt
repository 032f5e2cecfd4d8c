# The C API's tests. The installed packages are tested by the script `run`, with the project in consumer/.
add_executable(gatefold_c_api_tests c_api_test.cpp)
target_compile_options(gatefold_c_api_tests PRIVATE ${unoptimised})
target_link_libraries(gatefold_c_api_tests PRIVATE gatefold::gatefold gatefold_catch Threads::Threads)
gatefold_add_test(c_api gatefold_c_api_tests)
