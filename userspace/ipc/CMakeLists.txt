picket_layer(ipc picket_policy picket_event)
