rillet_layer(compiler rillet_graph rillet_cpu rillet_ops absl::flat_hash_set)
