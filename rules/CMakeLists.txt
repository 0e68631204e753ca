# The packs and profiles, as the table that policy/shipped.h declares.
file(GLOB documents CONFIGURE_DEPENDS packs/*.yaml profiles/*.yaml)
set(output ${PICKET_GENERATED}/shipped_files.c)
add_custom_command(
  OUTPUT ${output}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${output} "-DDOCUMENTS=${documents}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${documents} embed.cmake
  COMMENT "Embedding the shipped rules"
  VERBATIM)
add_library(picket_rules STATIC ${output})
