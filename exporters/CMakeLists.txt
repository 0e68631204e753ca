pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET GLOBAL rdkafka)
pkg_check_modules(exporters_jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)
picket_layer(exporters picket_journal PkgConfig::rdkafka PkgConfig::exporters_jansson)

if(PICKET_TESTS)
  add_executable(bench_record ${PROJECT_SOURCE_DIR}/tests/bench/record.c)
  target_link_libraries(bench_record picket_exporters)
  set_target_properties(bench_record PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
