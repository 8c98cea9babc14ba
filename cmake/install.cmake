# Installs the library, its headers, a CMake package and a pkg-config file. The tree can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/frit)
install(TARGETS frit EXPORT frit)
install(EXPORT frit NAMESPACE frit:: FILE fritConfig.cmake DESTINATION ${package_dir})
install(DIRECTORY include/frit TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

write_basic_package_version_file(fritConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fritConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pkgconfig_to_include
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/frit.pc.in frit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/frit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
