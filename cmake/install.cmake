# The CMake package: find_package(hotrow) gives hotrow::hotrow.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hotrow)
install(TARGETS hotrow EXPORT hotrow-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/hotrow TYPE INCLUDE)
install(EXPORT hotrow-targets NAMESPACE hotrow:: DESTINATION ${package_dir})
write_basic_package_version_file(hotrow-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/hotrow-config.cmake.in hotrow-config.cmake @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hotrow-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/hotrow-config-version.cmake
        DESTINATION ${package_dir})
