picket_layer(session picket_base picket_policy picket_event $<TARGET_NAME_IF_EXISTS:picket_sensor>)
