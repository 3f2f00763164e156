rillet_layer(exec rillet_compiler absl::inlined_vector)
