pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET GLOBAL rdkafka)
pkg_check_modules(exporters_jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)
picket_layer(exporters picket_journal PkgConfig::rdkafka PkgConfig::exporters_jansson)
