rillet_layer(base absl::strings absl::function_ref Threads::Threads)
