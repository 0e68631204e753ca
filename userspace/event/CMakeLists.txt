picket_layer(event picket_base)
