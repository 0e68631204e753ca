add_library(picket_abi INTERFACE)
add_library(picket_logic INTERFACE)
target_link_libraries(picket_logic INTERFACE picket_abi)
