pkg_check_modules(zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)
picket_layer(forensics picket_exporters picket_policy PkgConfig::zlib)
