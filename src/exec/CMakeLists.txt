rillet_layer(exec rillet_passes absl::inlined_vector)
