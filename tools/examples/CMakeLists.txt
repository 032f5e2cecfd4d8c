add_executable(expert_layer expert_layer.cpp)
target_link_libraries(expert_layer PRIVATE gatefold_reference)

add_executable(g2p g2p.cpp)
target_link_libraries(g2p PRIVATE gatefold_cli_files nlohmann_json::nlohmann_json)

add_executable(streaming streaming.cpp)
target_link_libraries(streaming PRIVATE gatefold::gatefold)
