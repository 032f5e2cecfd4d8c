# What `cpack` makes: a tarball, and on Linux a Debian package.
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES tools/peers/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/tools/peers) # The rules behind the figures

set(CPACK_GENERATOR TGZ)
if(LINUX)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_VENDOR Gatefold)
set(CPACK_PACKAGE_CONTACT "The Gatefold project" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION "The library, its C and C++ headers, its manual and the gatefold command.")
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "^${PROJECT_SOURCE_DIR}/build[^/]*/")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ${BUILD_SHARED_LIBS})
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ocl-icd-opencl-dev | opencl-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd")
include(CPack)
