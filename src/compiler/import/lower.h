// From a request on a SourceGraph to a Graph that can run.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/request.h"
#include "graph/source.h"

namespace rillet {

inline constexpr int kMaxCallDepth = 100;
inline constexpr int kMaxFrameDepth = 100;
// For loops and branches of every kind together.
inline constexpr int kMaxRegionDepth = 1000;
inline constexpr int kMaxLinkedNodes = 2'000'000;

// Keeps only what the request needs, inlines calls, checks dtypes, makes reads of ref variables
// explicit, and turns control flow into regions. The graph's arguments are the feeds, and its
// results the fetches. With `promote_loops`, v1 loops of the usual form become kLoopOp nodes.
Graph Lower(const SourceGraph& source, const Request& request, std::span<const DType> feed_dtypes,
            bool promote_loops);

// The op types that the request reaches and the table lacks, sorted.
std::vector<std::string> MissingOps(const SourceGraph& source, const Request& request);

}  // namespace rillet
