rillet_layer(tensor rillet_memory)
