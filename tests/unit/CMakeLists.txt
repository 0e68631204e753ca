pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# tests/unit/LAYER/test_NAME.c is the program unit_LAYER_NAME, linked with that layer and with the
# other C files of its folder.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
add_custom_target(unit_tests)
foreach(test ${tests})
  string(REGEX MATCH "^(.+)/test_(.+)\\.c$" _ ${test})
  set(layer ${CMAKE_MATCH_1})
  set(name unit_${layer}_${CMAKE_MATCH_2})
  file(GLOB support CONFIGURE_DEPENDS ${layer}/*.c)
  list(FILTER support EXCLUDE REGEX "/test_[^/]*$")
  add_executable(${name} ${test} ${support})
  target_link_libraries(${name} picket_${layer} PkgConfig::cmocka)
  target_compile_definitions(${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_dependencies(unit_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
endforeach()
