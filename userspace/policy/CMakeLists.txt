pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
picket_layer(policy picket_base picket_rules PkgConfig::yaml PkgConfig::crypto)
include(zones.cmake)
