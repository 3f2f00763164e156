// Finds, without inputs, what would make a request fail. Only what is certain counts, so a request
// that runs is never said not to.
#pragma once

#include <functional>
#include <span>

#include "graph/request.h"
#include "graph/source.h"
#include "rillet/rillet.h"
#include "session/node_check.h"

namespace rillet {

// Sees each node that may run and holds no regions, with the facts of its inputs and outputs. It
// may add to the latter, or throw the error that the node is bound to meet.
using NodeWatcher = std::function<void(const Node&, std::span<const Fact>, std::span<Fact>)>;

// `feeds` says what holds for each feed on every run. Requests that share `nodes` see the same
// handles for the same variables and tables. It needs as much stack as compiling does.
Readiness CheckRequest(const SourceGraph& graph, const Request& request,
                       std::span<const Fact> feeds, NodeChecker& nodes,
                       const NodeWatcher& watcher = {});

}  // namespace rillet
