// Resolves names: the first half of lowering.
#pragma once

#include <set>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "graph/graph.h"
#include "graph/request.h"
#include "graph/source.h"

namespace rillet {

struct Linked {
  // Unlike other graphs, its nodes are in no order, and v1 loops are still cycles.
  Graph graph;
  // If either has entries, the graph is not usable.
  std::set<std::string> missing_ops;
  std::set<std::string> unfed_placeholders;
};

// Makes a node for each NodeDef that the request needs, with calls inlined. The functions of
// While, If and Case are linked apart, and `finish` makes each into a region. With no
// `feed_dtypes`, feeds are not checked.
Linked Link(const SourceGraph& source, const Request& request, std::span<const DType> feed_dtypes,
            absl::FunctionRef<Graph(Graph)> finish);

}  // namespace rillet
