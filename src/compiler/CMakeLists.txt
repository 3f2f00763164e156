rillet_layer(compiler rillet_graph rillet_cpu absl::flat_hash_set)
