pkg_check_modules(detect_libraries REQUIRED IMPORTED_TARGET libelf yaml-0.1 jansson)
picket_layer(detect picket_container picket_policy PkgConfig::detect_libraries Threads::Threads)

set(catalog ${PROJECT_SOURCE_DIR}/rules/findings/joined.yaml)
set_source_files_properties(catalog.c PROPERTIES OBJECT_DEPENDS ${PICKET_GENERATED}/findings.inc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${catalog})
file(READ ${catalog} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT ${PICKET_GENERATED}/findings.inc CONTENT "${bytes}")
