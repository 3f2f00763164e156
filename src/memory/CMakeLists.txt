rillet_layer(memory rillet_base)
