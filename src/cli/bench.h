// What `bench`, `profile` and `inspect --plan` share.
#pragma once

#include "cli/commands.h"

namespace rillet::cli {

// Those of `run`, or else made-up ones. Their open sizes, but for the batch, are `open_size`; by
// default those are refused, since the times would say nothing.
NamedTensors BenchInputs(const Model& model, const RunArguments& run,
                         int64_t open_size = kUnknownDim);
// Calls `run` as often, or for as long, as `bench` says; at least once.
void Repeat(const BenchArguments& bench, const std::function<void()>& run);

std::string ShowDuration(double seconds);

}  // namespace rillet::cli
