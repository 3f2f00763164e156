# An installation depends on nothing but glibc, and may be moved.
set(binaries rillet_cli rillet_shared tensorflow)

install(TARGETS rillet_cli RUNTIME DESTINATION bin)
install(TARGETS rillet_shared tensorflow EXPORT rillet LIBRARY DESTINATION lib
        INCLUDES DESTINATION include)
install(DIRECTORY include/ DESTINATION include)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(rilletConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT rillet NAMESPACE rillet:: FILE rilletConfig.cmake DESTINATION lib/cmake/rillet)
install(FILES ${PROJECT_BINARY_DIR}/rilletConfigVersion.cmake DESTINATION lib/cmake/rillet)

function(install_pkg_config name version description)
  configure_file(cmake/library.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
install_pkg_config(rillet ${PROJECT_VERSION} "Runs TensorFlow models from C++20")
# Clients ask for a version of TensorFlow.
install_pkg_config(tensorflow 2.19.1 "The libtensorflow C ABI, on Rillet")

# Bundle.cmake reads the variables that these set.
find_program(PATCHELF patchelf)
find_program(PYTHON python3)
foreach(target IN LISTS binaries)
  install(CODE "list(APPEND built \"$<TARGET_FILE:${target}>\")")
endforeach()
install(CODE "set(patchelf \"${PATCHELF}\")")
install(CODE "set(python \"${PYTHON}\")")
install(CODE "set(strip \"${CMAKE_STRIP}\")")
install(SCRIPT cmake/Bundle.cmake)
