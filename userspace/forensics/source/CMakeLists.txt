pkg_check_modules(zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)
picket_layer(forensics_source picket_exporters picket_ipc PkgConfig::zlib)
