# tests/fuzz/LAYER/fuzz_NAME.c is the libFuzzer program fuzz_LAYER_NAME, linked with that layer. Its
# seeds, if any, are in LAYER/NAME.seeds/ and its dictionary is LAYER/NAME.dict.
option(PICKET_FUZZ "Link the fuzzers; needs clang and -fsanitize=fuzzer-no-link" OFF)

file(GLOB fuzzers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */fuzz_*.c)
add_custom_target(fuzzers)
foreach(fuzzer ${fuzzers})
  string(REGEX MATCH "^(.+)/fuzz_(.+)\\.c$" _ ${fuzzer})
  set(layer ${CMAKE_MATCH_1})
  set(name fuzz_${layer}_${CMAKE_MATCH_2})
  if(PICKET_FUZZ)
    add_executable(${name} ${fuzzer})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    # Still compiled, for the warnings and for clang-tidy.
    add_library(${name} OBJECT ${fuzzer})
  endif()
  target_link_libraries(${name} picket_${layer})
  target_compile_options(${name} PRIVATE -Wno-missing-prototypes)
  add_dependencies(fuzzers ${name})
endforeach()
