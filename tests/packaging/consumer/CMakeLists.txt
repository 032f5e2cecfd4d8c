# An application, as a user would write it. It finds an installed Gatefold, or fetches the one at GATEFOLD_URL.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(GATEFOLD_URL)
  include(FetchContent)
  FetchContent_Declare(gatefold GIT_REPOSITORY ${GATEFOLD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(gatefold)
else()
  find_package(gatefold 0.1 REQUIRED)
endif()

add_executable(operations operations.cpp)
target_link_libraries(operations PRIVATE gatefold::gatefold gatefold::checkpoint)

add_executable(other_bindings EXCLUDE_FROM_ALL other_bindings.cpp)
target_link_libraries(other_bindings PRIVATE gatefold::gatefold)
