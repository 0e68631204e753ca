picket_layer(detect picket_policy picket_event)

set(catalog ${PROJECT_SOURCE_DIR}/rules/findings/joined.yaml)
set_source_files_properties(catalog.c PROPERTIES OBJECT_DEPENDS ${PICKET_GENERATED}/findings.inc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${catalog})
file(READ ${catalog} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT ${PICKET_GENERATED}/findings.inc CONTENT "${bytes}")
