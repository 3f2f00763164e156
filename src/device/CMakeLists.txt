rillet_layer(device rillet_graph)
