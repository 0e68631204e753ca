pkg_check_modules(ingest_libraries REQUIRED IMPORTED_TARGET libelf jansson)
picket_layer(ingest picket_detect picket_container PkgConfig::ingest_libraries Threads::Threads)
