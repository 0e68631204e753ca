add_subdirectory(unit)
add_subdirectory(programs)
add_subdirectory(fuzz)

add_library(spoil MODULE preload/spoil.c)
set_target_properties(spoil PROPERTIES LINK_OPTIONS "" PREFIX ""
                                       LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(test_programs spoil)
