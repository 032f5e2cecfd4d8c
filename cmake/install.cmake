# Install rules for the library. No installed file names the prefix, so the tree may be moved.
include(CMakePackageConfigHelpers)

install(TARGETS gatefold EXPORT gatefold INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(GATEFOLD_BUILD_CHECKPOINT)
  install(TARGETS gatefold_checkpoint EXPORT gatefold)
endif()
install(DIRECTORY host/include/ ${PROJECT_BINARY_DIR}/host/include/ TYPE INCLUDE)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gatefold)
install(EXPORT gatefold FILE gatefold-targets.cmake NAMESPACE gatefold:: DESTINATION ${config_dir})
write_basic_package_version_file(gatefold-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/gatefold-config.cmake ${PROJECT_BINARY_DIR}/gatefold-config-version.cmake DESTINATION ${config_dir})

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
# A C compiler does not link the C++ runtime, which a static library needs.
set(runtime_libraries "")
if(NOT BUILD_SHARED_LIBS)
  set(runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER runtime_libraries INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
  list(TRANSFORM runtime_libraries PREPEND -l)
  list(JOIN runtime_libraries " " runtime_libraries)
endif()
configure_file(cmake/gatefold.pc.in gatefold.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gatefold.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
