# It stands between the library and the OpenCL loader, which takes dlsym's RTLD_NEXT.
if(LINUX)
  add_executable(overhead main.cpp bare_launch.cpp interpose.cpp)
  target_link_libraries(overhead PRIVATE gatefold::gatefold ${CMAKE_DL_LIBS})
endif()
