// Reading a symbol's size at run time, from the first tensor that is known to have it.
#pragma once

#include <optional>

#include "base/hash_table.h"
#include "graph/graph.h"

namespace rillet {

// Gives a vector or a scalar of sizes, each a number or the size of one of its inputs along an
// axis.
inline constexpr const char* kDimsOp = "_RilletDims";

// What a Shape or kDimsOp node gives, as numbers and symbols.
std::optional<Shape> SizesRead(const Node& node);

class SizeOrigins {
 public:
  // Call it for a graph's nodes in order. It stops learning at the first that may be dead.
  void Note(Node& node);
  void Note(Value value);

  // A kDimsOp node for these sizes, which stands where `like` does; unless a size has no origin.
  std::optional<Node> Reader(const Node& like, const Shape& sizes, const Fact& output) const;

 private:
  struct Origin {
    Value value;
    int axis;
  };

  HashMap<int64_t, Origin> origins_;
  bool stopped_ = false;
};

}  // namespace rillet
