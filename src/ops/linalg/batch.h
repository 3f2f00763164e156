// Runs a function on each matrix of a batch. Decompositions are slow to compile, so they exist only
// for float64 and complex128, and other dtypes are converted on the way in and out.
#pragma once

#include <functional>
#include <vector>

#include "ops/math/broadcast.h"
#include "ops/math/cast.h"
#include "ops/op_support.h"  // IWYU pragma: export

namespace rillet {

// One element of the batch. Its data is row-major, and is Complex128 if input 0 is complex, and
// otherwise double. A complex output is always written from Complex128.
class BatchItem {
 public:
  struct Port {
    Converter convert;
    int64_t rows;
    int64_t columns;
    size_t bytes;
  };
  struct Ports {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
  };

  BatchItem(RunContext& run, const Ports& ports, const Broadcast::Offsets& inputs, int64_t output)
      : run_(run), ports_(ports), inputs_(inputs), output_(output) {}

  int64_t rows(int input) const { return ports_.inputs[input].rows; }
  int64_t columns(int input) const { return ports_.inputs[input].columns; }
  void Read(int input, void* to) const;
  // `count` is the number of elements at `from`, which must be what the output holds.
  void Write(int output, const void* from, int64_t count) const;
  const RunContext& run() const { return run_; }

 private:
  RunContext& run_;
  const Ports& ports_;
  Broadcast::Offsets inputs_;
  int64_t output_;
};

using ItemKernel = std::function<void(const BatchItem&)>;

// The last two axes of an input.
struct MatrixSize {
  int64_t rows;
  int64_t columns;
};
MatrixSize SizeOfMatrices(const PrepareContext& c, int input);
// The side of an input's matrices, which must be square.
int64_t SideOfMatrices(const PrepareContext& c, int input);

struct BatchPlan {
  // How many of the first inputs are batches of matrices.
  int inputs = 1;
  // Whether their batch shapes broadcast, or must be equal.
  bool broadcasts = false;
  // The shapes of one item's results. Outputs after these are unused, and become scalar zeros.
  std::vector<Shape> results;
};

// Describes the outputs, and returns a kernel that calls `real` or `complex` on every item. An
// empty `complex` refuses those dtypes.
Kernel ForEachMatrix(PrepareContext& c, const BatchPlan& plan, const ItemKernel& real,
                     const ItemKernel& complex);

}  // namespace rillet
