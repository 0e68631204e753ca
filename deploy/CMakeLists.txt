# What `cmake --install` and `cpack` deliver. The target picket is all that they need built.

# No library is installed, and GNUInstallDirs would have to guess where those go.
set(CMAKE_INSTALL_LIBDIR lib)
include(GNUInstallDirs)

configure_file(install.cmake.in install.cmake @ONLY)
install(CODE "set(program [[$<TARGET_FILE:picket>]])")
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)

install(TARGETS picket)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/rules/sigma DESTINATION ${CMAKE_INSTALL_DATADIR}/picket)

include(debian/package.cmake)
