// What can be told about a graph from its nodes alone, without planning a request.
#pragma once

#include <optional>
#include <vector>

#include "graph/source.h"
#include "rillet/signature.h"

namespace rillet {

struct ModelFiles;

// Nothing if the op is unknown or the node's attributes are wrong.
std::optional<std::vector<DType>> OutputDTypes(const SourceGraph& graph, const NodeDef& node);

// Keyed by their short names. An unknown op is taken to have one output, of no stated dtype.
std::vector<TensorSpec> DescribeOutputs(const SourceGraph& graph, const NodeDef& node);

// UNIMPLEMENTED if the input has a dtype of which no tensor can be made.
void RequireKnownDType(const TensorSpec& input);

// A placeholder with no default.
bool MustBeFed(const NodeDef& node);
// Takes a batch from a dataset or a queue. Callers feed its outputs instead.
bool ReadsPipeline(const NodeDef& node);
bool IsVariable(const NodeDef& node);

// The signatures that `files` declares, or else a guess at its inputs and outputs, or else none.
// Where a signature and its graph disagree on a dtype, the graph is right.
std::vector<Signature> SignaturesOf(const ModelFiles& files);

}  // namespace rillet
