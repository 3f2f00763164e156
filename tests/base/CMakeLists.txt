rillet_test(base rillet_graph)
