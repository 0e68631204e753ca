pkg_check_modules(session_libraries REQUIRED IMPORTED_TARGET jansson)
picket_layer(session picket_base picket_policy picket_event picket_journal picket_sensor
             PkgConfig::session_libraries)

foreach(name opencode_plugin gemini_preload)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${name}.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(READ ${script} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(CONFIGURE OUTPUT ${PICKET_GENERATED}/${name}.inc CONTENT "${bytes}")
endforeach()
