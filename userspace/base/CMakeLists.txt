picket_layer(base)
