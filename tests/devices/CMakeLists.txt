# Tests for devices that the machine need not have. .ci/devices runs those that need Intel's runtime, and .ci/compile
# compiles what gatefold_programs writes.

target_sources(gatefold_tests PRIVATE tiles_test.cpp)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(gatefold_interposer MODULE interposer.cpp)
  target_compile_features(gatefold_interposer PRIVATE cxx_std_20)
  target_include_directories(gatefold_interposer PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_link_libraries(gatefold_interposer PRIVATE ${CMAKE_DL_LIBS})
endif()

# The rest call the dispatcher directly, which a shared library does not export.
if(BUILD_SHARED_LIBS)
  message(STATUS "Skipping the selection tests on described devices: they need a static library")
  return()
endif()

add_library(gatefold_described STATIC described.cpp)
target_include_directories(gatefold_described PUBLIC ${PROJECT_SOURCE_DIR}/host/src ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(gatefold_described PUBLIC gatefold::gatefold fmt::fmt-header-only)

add_executable(gatefold_selection_tests cover_test.cpp selection_test.cpp)
target_link_libraries(gatefold_selection_tests PRIVATE gatefold_described gatefold_catch)
gatefold_add_test(selection gatefold_selection_tests)

target_sources(gatefold_tests PRIVATE formats_test.cpp)
set_source_files_properties(
  formats_test.cpp TARGET_DIRECTORY gatefold_tests
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS FMT_HEADER_ONLY
             INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/host/src;${PROJECT_SOURCE_DIR}/kernels")

add_executable(gatefold_programs programs.cpp)
target_link_libraries(gatefold_programs PRIVATE gatefold_described)
