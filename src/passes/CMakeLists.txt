rillet_layer(passes rillet_graph rillet_cpu absl::flat_hash_set)
