# What find_package(gatefold) reads. It defines gatefold::gatefold and, if it was built, gatefold::checkpoint.
include(CMakeFindDependencyMacro)
find_dependency(OpenCL)
include("${CMAKE_CURRENT_LIST_DIR}/gatefold-targets.cmake")
