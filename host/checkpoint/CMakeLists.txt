# Always static: the command and the Python package use more of it than its one public header.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gatefold_checkpoint STATIC ${sources})
add_library(gatefold::checkpoint ALIAS gatefold_checkpoint)
# One translation unit, since nearly all of a file's compile time goes to fmt and nlohmann-json.
set_target_properties(gatefold_checkpoint PROPERTIES EXPORT_NAME checkpoint POSITION_INDEPENDENT_CODE ON
                                                     CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(gatefold_checkpoint PUBLIC gatefold
                      PRIVATE $<BUILD_INTERFACE:fmt::fmt-header-only> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(gatefold_checkpoint PRIVATE ..)

# The same with its other headers, as "checkpoint/NAME.hpp".
add_library(gatefold_checkpoint_parts INTERFACE)
target_include_directories(gatefold_checkpoint_parts INTERFACE ..)
target_link_libraries(gatefold_checkpoint_parts INTERFACE gatefold_checkpoint)
