pkg_check_modules(session_libraries REQUIRED IMPORTED_TARGET jansson)
picket_layer(session picket_base picket_policy picket_event picket_journal picket_sensor
             PkgConfig::session_libraries)

set(plugin ${CMAKE_CURRENT_SOURCE_DIR}/opencode_plugin.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${plugin})
file(READ ${plugin} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT ${PICKET_GENERATED}/opencode_plugin.inc CONTENT "${bytes}")
