// What `bench` and `profile` share.
#pragma once

#include "cli/commands.h"

namespace rillet::cli {

// Those of `run`, or else made-up ones.
NamedTensors BenchInputs(const Model& model, const RunArguments& run);
// Calls `run` as often, or for as long, as `bench` says; at least once.
void Repeat(const BenchArguments& bench, const std::function<void()>& run);

std::string ShowDuration(double seconds);

}  // namespace rillet::cli
