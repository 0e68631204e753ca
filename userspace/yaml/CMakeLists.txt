pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
picket_layer(yaml picket_base PkgConfig::yaml)
