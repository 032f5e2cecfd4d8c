# Compiles the code blocks of the README and the manual, and runs those that are programs.
enable_language(C)
add_compile_options(${unoptimised})
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)

function(extract page language output)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DPAGE=${PROJECT_SOURCE_DIR}/${page} -DLANGUAGE=${language} -DOUTPUT=${output}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake
    DEPENDS ${PROJECT_SOURCE_DIR}/${page} extract.cmake
    VERBATIM)
endfunction()

# The page's comment `// Prints TEXT` says what its program prints.
function(add_program name page language)
  extract(${page} ${language} ${name}.${language})
  add_executable(${name} ${name}.${language})
  target_link_libraries(${name} PRIVATE gatefold::gatefold)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
  file(READ ${PROJECT_SOURCE_DIR}/${page} text)
  string(REGEX MATCH "// Prints ([^\n]+)" comment "${text}")
  gatefold_add_test(${name} ${name})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "(^|\n)${CMAKE_MATCH_1}\n")
endfunction()

add_program(readme_example README.md cpp)
add_program(c_example docs/c-api.md c)

# The manual's C++ blocks are functions, which leave out `gatefold::`.
set(snippets "#include <gatefold/checkpoint.hpp>\n#include <gatefold/gatefold.hpp>\nusing namespace gatefold;\n")
add_library(manual_snippets OBJECT ${CMAKE_CURRENT_BINARY_DIR}/snippets.cpp)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(path IN LISTS pages)
  file(STRINGS ${path} fences REGEX "^```cpp")
  if(NOT fences)
    continue()
  endif()
  cmake_path(GET path STEM page)
  extract(docs/${page}.md cpp ${page}.inc)
  target_sources(manual_snippets PRIVATE ${page}.inc)
  string(APPEND snippets "#include \"${page}.inc\"\n")
endforeach()
file(CONFIGURE OUTPUT snippets.cpp CONTENT "${snippets}")
target_link_libraries(manual_snippets PRIVATE gatefold::gatefold)
