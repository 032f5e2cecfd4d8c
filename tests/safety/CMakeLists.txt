# These tests stand between the library and the driver, so they have a program of their own.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gatefold_safety_tests ${sources})
target_compile_definitions(gatefold_safety_tests
                           PRIVATE GATEFOLD_FORMAT_1_FILE="${CMAKE_CURRENT_SOURCE_DIR}/tuning-format-1.json")
target_compile_options(gatefold_safety_tests PRIVATE ${unoptimised})
set(libraries gatefold_test_support gatefold_test_process ${CMAKE_DL_LIBS})
target_link_libraries(gatefold_safety_tests PRIVATE ${libraries})
gatefold_add_test(safety gatefold_safety_tests)

# gatefold_tests_NAME has the objects of both test programs, and a copy of the library that is built with sanitizers.
include(ExternalProject)
function(gatefold_add_sanitized name sanitizers)
  set(archive ${CMAKE_CURRENT_BINARY_DIR}/${name}/host/libgatefold.a)
  ExternalProject_Add(
    gatefold_${name}
    SOURCE_DIR ${PROJECT_SOURCE_DIR}
    BINARY_DIR ${name}
    CMAKE_ARGS -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON
               "-DCMAKE_CXX_FLAGS=-g1 -D_GLIBCXX_ASSERTIONS -fsanitize=${sanitizers} -fno-sanitize-recover=all"
               -DGATEFOLD_BUILD_TESTS=OFF -DGATEFOLD_BUILD_TOOLS=OFF -DGATEFOLD_INSTALL=OFF
               -DGATEFOLD_BUILD_CHECKPOINT=OFF
    BUILD_COMMAND ${CMAKE_COMMAND} --build . --parallel 1
    BUILD_ALWAYS ON
    BUILD_BYPRODUCTS ${archive}
    INSTALL_COMMAND ""
    EXCLUDE_FROM_ALL ON)
  add_executable(gatefold_tests_${name} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:gatefold_tests>
                                                         $<TARGET_OBJECTS:gatefold_safety_tests>)
  add_dependencies(gatefold_tests_${name} gatefold_${name})
  # Ahead of the objects, so that the linker keeps the checked copy of each inline function.
  target_link_options(gatefold_tests_${name} PRIVATE -fsanitize=${sanitizers}
                      LINKER:--whole-archive,${archive},--no-whole-archive)
  set_target_properties(gatefold_tests_${name} PROPERTIES LINK_DEPENDS ${archive} LINKER_LANGUAGE CXX)
  target_link_libraries(gatefold_tests_${name} PRIVATE ${libraries})
endfunction()

gatefold_add_sanitized(address address,undefined,float-cast-overflow)
gatefold_add_sanitized(thread thread)
