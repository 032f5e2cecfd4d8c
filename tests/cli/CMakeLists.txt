add_executable(gatefold_cli_tests backward_test.cpp command_test.cpp file_io_test.cpp problems_test.cpp run_test.cpp safetensors_test.cpp
                                  support.cpp tune_test.cpp)
# Catch2's header is compiled once, and the time goes to the command under test, not to this code.
set_target_properties(gatefold_cli_tests PROPERTIES UNITY_BUILD ON)
target_compile_options(gatefold_cli_tests PRIVATE ${unoptimised})
target_compile_definitions(gatefold_cli_tests PRIVATE GATEFOLD_COMMAND="$<TARGET_FILE:gatefold_cli>")
target_link_libraries(gatefold_cli_tests PRIVATE gatefold_cli_commands gatefold_catch gatefold_test_process
                                                 nlohmann_json::nlohmann_json)
add_dependencies(gatefold_cli_tests gatefold_cli)

gatefold_add_test(command gatefold_cli_tests)
gatefold_add_test(expert_layer_example expert_layer)
gatefold_add_test(streaming_example streaming)

add_subdirectory(fuzz)
