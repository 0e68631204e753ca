cmake_minimum_required(VERSION 3.22)
project(picket VERSION 0.1.0 LANGUAGES C)

option(PICKET_WERROR "Treat compiler warnings as errors" OFF)
option(PICKET_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(PICKET_TESTS "Build the unit tests and the test programs" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(PICKET_GENERATED ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${PICKET_GENERATED})

add_compile_definitions(_GNU_SOURCE PICKET_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes
                    -Wvla -fstack-protector-strong -fstack-clash-protection
                    $<$<BOOL:${PICKET_WERROR}>:-Werror>)
add_link_options(-pie -Wl,-z,relro,-z,now -Wl,--as-needed)
if(PICKET_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL Debug AND NOT CMAKE_C_FLAGS MATCHES _FORTIFY_SOURCE)
  # Some compilers set a level of their own.
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()
# Includes name their layer: "abi/record.h", "base/buf.h", "exporters/ocsf.h".
include_directories(bpf userspace ${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PICKET_GENERATED})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# picket_layer(NAME DEPENDENCY...): the C files of the current folder as the library picket_NAME.
function(picket_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(picket_${name} STATIC ${sources})
  target_link_libraries(picket_${name} PUBLIC ${ARGN})
endfunction()

foreach(folder bpf rules userspace/base userspace/yaml userspace/event userspace/policy
               userspace/journal userspace/container userspace/ipc userspace/launcher
               userspace/sensor userspace/detect userspace/ingest exporters userspace/forensics
               userspace/daemon userspace/cli deploy)
  add_subdirectory(${folder})
endforeach()

if(PICKET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
