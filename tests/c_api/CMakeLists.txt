file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(gatefold_c_api_tests ${sources})
target_compile_options(gatefold_c_api_tests PRIVATE ${unoptimised})
target_link_libraries(gatefold_c_api_tests PRIVATE gatefold::gatefold gatefold_catch Threads::Threads)
gatefold_add_test(c_api gatefold_c_api_tests)
# The kernels have tests of their own, and this saves PoCL most of its compile time.
set_property(TEST c_api APPEND PROPERTY ENVIRONMENT POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable)
