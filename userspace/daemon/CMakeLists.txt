# picket_daemon_part(NAME DEPENDENCY...): the C files of the folder NAME as picket_daemon_NAME.
function(picket_daemon_part name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(picket_daemon_${name} STATIC ${sources})
  target_link_libraries(picket_daemon_${name} PUBLIC ${ARGN})
endfunction()

picket_daemon_part(config picket_launcher picket_sensor picket_ingest picket_exporters)
picket_daemon_part(core picket_daemon_config Threads::Threads)
picket_daemon_part(sessions picket_daemon_core)
picket_daemon_part(watch picket_daemon_sessions)
picket_daemon_part(control picket_daemon_watch)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(picket_daemon STATIC ${sources})
target_link_libraries(picket_daemon PUBLIC picket_daemon_control)
