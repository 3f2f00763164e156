#include "ops/nn/attention_layout.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "graph/attention.h"

namespace rillet {
namespace {

constexpr int kKeys = 1, kValues = 2, kFirstOperand = 3;

// A tensor's size and stride along each numbered axis.
struct Spread {
  Spread(const Shape& shape, std::span<const int64_t> axes, int count)
      : dims(Shape::Filled(count, 1)), strides(Shape::Filled(count, 0)) {
    RequireRank(shape, static_cast<int>(axes.size()), "an operand of attention");
    const Shape dense = Strides(shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      dims[static_cast<int>(axes[axis])] = shape[axis];
      strides[static_cast<int>(axes[axis])] = shape[axis] == 1 ? 0 : dense[axis];
    }
  }

  Shape dims, strides;
  // Along the grouped axis.
  int64_t repeats = 1;
};

}  // namespace

AttentionLayout::AttentionLayout(const PrepareContext& c) {
  const auto rank = static_cast<int>(c.attr("rank").AsInt());
  const int key = rank - 1, depth = rank, width = rank + 1, count = rank + 2;
  const auto row = static_cast<int>(c.attr("row_axis").AsInt());
  const auto grouped = static_cast<int>(c.attr("grouped_axis").AsInt());
  const std::vector<int64_t> heads = c.attr("heads").AsInts();

  std::vector<Spread> inputs;
  for (const char* name : {"query_axes", "key_axes", "value_axes"}) {
    const auto index = static_cast<int>(inputs.size());
    const std::vector<int64_t> axes = c.attr(name).AsInts();
    Spread& input = inputs.emplace_back(c.shape(index), axes, count);
    if (const int64_t first = heads[2 * index], taken = heads[2 * index + 1]; taken >= 0) {
      const auto axis = static_cast<int>(axes.end()[-2]);
      Require(input.dims[axis] < 0 || first + taken <= input.dims[axis], "there are too few heads");
      firsts[index] = first * input.strides[axis];
      input.dims[axis] = taken;
      if (taken == 1) input.strides[axis] = 0;
    }
    if (index == 0 || grouped < 0) continue;
    input.repeats = c.attr(index == kKeys ? "key_repeats" : "value_repeats").AsInt();
    input.dims[grouped] = MultiplyDims(input.dims[grouped], input.repeats);
  }
  for (int index = kFirstOperand; index < c.num_inputs(); ++index) {
    Require(c.shape(index).rank() <= rank, "a mask of shape ", c.shape(index),
            " has too many axes");
    std::vector<int64_t> axes(c.shape(index).rank());
    std::iota(axes.begin(), axes.end(), rank - c.shape(index).rank());
    inputs.emplace_back(c.shape(index), axes, count);
  }

  Shape dims = inputs[0].dims;
  MergeDims(dims[depth], inputs[kKeys].dims[depth], "the depths of the queries and the keys");
  for (size_t index = 1; index < inputs.size(); ++index) {
    if (index != kValues) dims = BroadcastShapes(dims, inputs[index].dims);
  }
  MergeDims(dims[key], inputs[kValues].dims[key], "the numbers of keys and of values");
  dims = BroadcastShapes(dims, inputs[kValues].dims);
  const std::vector<int64_t> output_axes = c.attr("output_axes").AsInts();
  for (const int64_t axis : output_axes) output.push_back(dims[static_cast<int>(axis)]);
  if (!dims.known()) return;

  // The grouped axis becomes two: the groups, and the heads within one.
  const int64_t group = std::max(inputs[kKeys].repeats, inputs[kValues].repeats);
  const auto along_batch = [&](const Shape& values, auto split) {
    Shape batch;
    for (int axis = 0; axis < key; ++axis) {
      if (axis != row) batch.Append(axis == grouped ? split(values[axis]) : Shape{values[axis]});
    }
    return batch;
  };
  const auto matrices = [&](const Spread& x, int rows, int columns) -> cpu::MatMul::Matrices {
    const auto split = [&](int64_t stride) {
      return x.repeats > 1 ? Shape{stride, 0} : Shape{stride * group, stride};
    };
    return {along_batch(x.strides, split), rows < 0 ? 0 : x.strides[rows], x.strides[columns]};
  };
  problem = {.batch = along_batch(dims, [&](int64_t dim) { return Shape{dim / group, group}; }),
             .rows = row < 0 ? 1 : dims[row],
             .columns = dims[key],
             .depth = dims[depth],
             .width = dims[width],
             .queries = matrices(inputs[0], row, depth),
             .keys = matrices(inputs[kKeys], depth, key),
             .values = matrices(inputs[kValues], key, width),
             .output = matrices(Spread(output, output_axes, count), row, width),
             .late_steps = static_cast<size_t>(c.attr("late_steps").AsInt())};
  // Along an axis of one element any stride is right, and kernels look for dense ones.
  problem.queries.column = problem.values.column = problem.output.column = 1;
  if (problem.depth == 1) problem.keys.row = 1;
  if (problem.rows == 1) {
    problem.queries.row = problem.depth;
    problem.output.row = problem.width;
  }
  if (problem.columns == 1) {
    problem.keys.column = problem.keys.row == 1 ? problem.depth : 1;
    problem.values.row = problem.width;
  }

  const std::vector<float> constants = c.attr("constants").AsFloats();
  int next = kFirstOperand;
  for (const Attr& name : c.attr("steps").AsList()) {
    const size_t index = problem.steps.size();
    const auto kind = static_cast<Step::Kind>(std::ranges::find(kScoreSteps, name.AsString()) -
                                              kScoreSteps.begin());
    const bool scales = kind == Step::Kind::kMultiply || kind == Step::Kind::kDivide;
    step_inputs[index] = scales ? -1 : next++;
    problem.steps.push_back({kind, constants[index]});
    if (!scales) problem.steps[index].operand = matrices(inputs[step_inputs[index]], row, key);
  }
}

}  // namespace rillet
