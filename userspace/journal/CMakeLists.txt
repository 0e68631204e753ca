pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
picket_layer(journal picket_event PkgConfig::zstd PkgConfig::crypto Threads::Threads)
