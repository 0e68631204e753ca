picket_layer(sensor picket_base picket_policy picket_logic PkgConfig::libbpf Threads::Threads)
add_dependencies(picket_sensor bpf_skeletons)
