rillet_layer(passes rillet_graph absl::flat_hash_set)
