# `cpack -G DEB`. Each variable may be replaced with `cpack -D`.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The picket authors <maintainers@picket.invalid>"
    CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "kernel monitor for the process trees of AI agents")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"picket watches an agent and all that it starts, with BPF. It denies opens of
credentials, connects to cloud metadata services and container runtimes, and
DNS tunnels, and records what the agent did to JSON logs or Kafka.

It needs Linux 6.1 or later with BTF.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
set(CPACK_STRIP_FILES ON)
# Through DESTDIR, since the configuration is outside the prefix.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/finish.cmake)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
