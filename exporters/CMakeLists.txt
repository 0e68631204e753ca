pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET GLOBAL rdkafka)
pkg_check_modules(exporters_jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)

# exporters_folder(NAME FOLDER DEPENDENCY...): the C files directly in FOLDER as picket_NAME.
function(exporters_folder name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(picket_${name} STATIC ${sources})
  target_link_libraries(picket_${name} PUBLIC ${ARGN})
endfunction()

exporters_folder(exporters_format format picket_event PkgConfig::exporters_jansson)
exporters_folder(exporters_sink sink picket_exporters_format picket_journal)
exporters_folder(exporters_exporter sink/exporter picket_exporters_sink PkgConfig::rdkafka)

add_library(picket_exporters INTERFACE)
target_link_libraries(picket_exporters INTERFACE picket_exporters_exporter)
