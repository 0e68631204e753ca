pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
picket_layer(policy picket_yaml picket_rules PkgConfig::crypto)
include(zones.cmake)
