// Putting new nodes in the place of old ones. They are appended out of order, so a pass that used
// these ends with Extractor::Reordered().
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace rillet {

// Whether it is float32, of a known shape, and not empty.
bool IsFixedFloat(const Fact& fact);

// Appends a node with one output of this shape, under the name and on the device of `like`.
Value AddLike(Graph& graph, const Node& like, std::string_view op, std::vector<Value> inputs,
              Attrs attrs, const Shape& shape);
Value AddInts(Graph& graph, const Node& like, const Shape& values);
Value Reshaped(Graph& graph, Value value, const Shape& shape);

// The users of the last of `merged` get `replacement`, a new node's only output, in their own
// shape. That node waits for whatever the merged ones did.
void Substitute(Graph& graph, std::span<Node* const> merged, Value replacement);

}  // namespace rillet
