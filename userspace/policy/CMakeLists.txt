pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)

# Each part links the one before it, and picket_policy is all of them.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(picket_policy_model STATIC ${sources})
target_link_libraries(picket_policy_model PUBLIC picket_yaml picket_rules)
foreach(part parse compile scan eval)
  add_subdirectory(${part})
endforeach()
add_library(picket_policy INTERFACE)
target_link_libraries(picket_policy INTERFACE picket_policy_eval)
