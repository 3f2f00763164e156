// The ops that hold regions. TensorFlow's v1 and v2 control flow is lowered to the first three.
#pragma once

#include <string_view>

#include "graph/graph.h"

namespace rillet {

// Inputs are the carried values, then the invariant ones; outputs are the carried values at the
// end. Both regions take all inputs. The first gives the condition, the second the next values.
inline constexpr const char* kLoopOp = "_RilletLoop";

// Input 0 picks a region, which takes the other inputs. With the attribute `boolean`, true picks
// the first region and false the second; otherwise an index out of range picks the last.
inline constexpr const char* kChoiceOp = "_RilletChoice";

// A v1 frame of any form. Inputs are its Enters and outputs its Exits. The region takes the Enters
// and then the NextIterations of the pass before, and gives the NextIterations and then the Exits.
// It runs until every NextIteration is dead. The attribute `is_constant` says which Enters reach
// every pass; the others are dead after the first.
inline constexpr const char* kFrameOp = "_RilletFrame";

// Runs its regions side by side. Its inputs are all their arguments, and its outputs all their
// results, in order.
inline constexpr const char* kParallelOp = "_RilletParallel";

// Its outputs are always dead.
inline constexpr const char* kDeadOp = "_RilletDead";

// Marks, in their attributes, arguments that may be dead.
inline constexpr std::string_view kMayBeDeadMark = "_may_be_dead";

// Whether the node, or one in its regions, has any of these traits.
bool HasTraitWithin(const Node& node, unsigned traits);

// A condition's meaning: a scalar is true unless it is zero or empty text, and any other tensor
// unless it has no elements.
bool IsTrue(const Tensor& condition);

// The region that `selector` picks in a kChoiceOp node.
int ChosenRegion(const Tensor& selector, bool boolean, int regions);

}  // namespace rillet
