function(sensor_part name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

sensor_part(picket_sensor_core . picket_base picket_policy picket_logic PkgConfig::libbpf
            Threads::Threads)
sensor_part(picket_sensor_fanotify fanotify picket_sensor_core)
sensor_part(picket_sensor_labels labels picket_sensor_fanotify)
sensor_part(picket_sensor engine picket_sensor_labels)
add_dependencies(picket_sensor bpf_skeletons)
