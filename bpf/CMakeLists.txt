add_library(picket_abi INTERFACE)
add_library(picket_logic INTERFACE)
target_link_libraries(picket_logic INTERFACE picket_abi)

find_program(BPF_CLANG NAMES clang-19 clang-20 clang-21 clang-18 clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin /usr/local/sbin REQUIRED)
pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET GLOBAL libbpf>=1.1)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(native_arch arm64)
else()
  set(native_arch x86)
endif()
set(bpf_flags -target bpf -mcpu=v3 -O2 -g -std=gnu17 -ffreestanding -Wall -Wextra
              -Wno-unused-parameter -I${CMAKE_CURRENT_SOURCE_DIR}
              -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE libbpf_flags)
list(APPEND bpf_flags ${libbpf_flags})
if(PICKET_WERROR)
  list(APPEND bpf_flags -Werror)
endif()
# For clang-tidy, since custom commands are not in compile_commands.json.
string(JOIN "\n" flag_lines ${bpf_flags} -D__TARGET_ARCH_${native_arch} -DPK_DIRECT=1 "")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/compile_flags.txt "${flag_lines}")

# ENGINE_direct is the same engine for newer kernels: see lib/read.h.
function(bpf_object name arch)
  string(REPLACE _direct "" engine ${name})
  string(COMPARE NOTEQUAL ${name} ${engine} direct)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.${arch}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${BPF_CLANG} ${bpf_flags} -D__TARGET_ARCH_${arch} -DPK_DIRECT=${direct}
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -fdebug-compilation-dir=${PROJECT_SOURCE_DIR}
            -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${engine}.bpf.c -o ${object}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DEPENDS ${engine}.bpf.c
    DEPFILE ${object}.d
    COMMENT "Building BPF object ${name} for ${arch}"
    VERBATIM)
endfunction()

foreach(engine lsm compat lsm_direct compat_direct)
  bpf_object(${engine} x86)
  bpf_object(${engine} arm64)
  set(linked ${CMAKE_CURRENT_BINARY_DIR}/${engine}.bpf.o)
  # Linking drops the DWARF, and keeps the BTF.
  add_custom_command(
    OUTPUT ${PICKET_GENERATED}/${engine}.skel.h
    COMMAND ${BPFTOOL} gen object ${linked} ${engine}.${native_arch}.o
    COMMAND ${BPFTOOL} gen skeleton ${linked} name ${engine}_bpf > ${engine}.skel.h
    COMMAND ${CMAKE_COMMAND} -E rename ${engine}.skel.h ${PICKET_GENERATED}/${engine}.skel.h
    DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${engine}.${native_arch}.o
    VERBATIM)
  list(APPEND skeletons ${PICKET_GENERATED}/${engine}.skel.h)
  list(APPEND arm64_objects ${engine}.arm64.o)
endforeach()
add_custom_target(bpf_skeletons DEPENDS ${skeletons})
add_custom_target(bpf_arm64 DEPENDS ${arm64_objects})
