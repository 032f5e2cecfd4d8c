set(kernel_root ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB_RECURSE kernel_names CONFIGURE_DEPENDS RELATIVE ${kernel_root} ${kernel_root}/*.cl ${kernel_root}/*.h)
list(TRANSFORM kernel_names PREPEND ${kernel_root}/ OUTPUT_VARIABLE kernel_paths)
add_custom_command(
  OUTPUT kernel_sources.inc
  COMMAND ${CMAKE_COMMAND} -DROOT=${kernel_root} "-DFILES=${kernel_names}" -DOUTPUT=kernel_sources.inc
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernel_paths} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(gatefold ${sources} kernel_sources.inc)
add_library(gatefold::gatefold ALIAS gatefold)

include(GenerateExportHeader)
generate_export_header(gatefold EXPORT_FILE_NAME include/gatefold/export.h)
set_target_properties(gatefold PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                                          POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION}
                                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(gatefold PUBLIC cxx_std_20)
target_include_directories(
  gatefold
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>
  PRIVATE src ${kernel_root} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gatefold PUBLIC OpenCL::OpenCL
                      PRIVATE $<BUILD_INTERFACE:fmt::fmt-header-only> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

if(BUILD_SHARED_LIBS AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  target_link_options(gatefold PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
  set_target_properties(gatefold PROPERTIES LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()

# With CMAKE_UNITY_BUILD, each of these folders is one unit, which compiles fmt and the OpenCL bindings once.
set_target_properties(gatefold PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder dispatch gemm moe rnn runtime sum)
  file(GLOB members src/${folder}/*.cpp)
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${folder})
endforeach()
# So are the remaining files, but for the back ends' own, which use the same private names.
file(GLOB members src/*.cpp src/c_api/*.cpp src/device/*.cpp)
set_source_files_properties(${members} src/backend/backends.cpp src/backend/few_rows.cpp src/backend/streamed.cpp
                            src/backend/tiles.cpp PROPERTIES UNITY_GROUP rest)
