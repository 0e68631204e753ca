pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
picket_layer(base PkgConfig::seccomp)
