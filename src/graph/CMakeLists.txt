rillet_layer(graph rillet_tensor absl::flat_hash_map)
