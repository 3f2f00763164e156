// Einsum, as one batched matrix product. Transposes, diagonals and broadcasts become strides, and
// an operand is copied only if its axes do not merge into those of a matrix.
#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/str_split.h"
#include "cpu/product.h"
#include "ops/nn/weighted_sum.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

// A label is a character's code, or kEllipsis + i for the axis that is i from an ellipsis's end.
// Lists of labels are Shapes.
constexpr int kEllipsis = 256;
constexpr std::string_view kDots = "...";
using ByLabel = std::array<int64_t, kEllipsis + kMaxRank>;

bool Contains(const Shape& labels, int64_t label) {
  return std::ranges::find(labels, label) != labels.end();
}

Shape Pick(const ByLabel& values, const Shape& labels) {
  Shape picked;
  for (const int64_t label : labels) picked.push_back(values[label]);
  return picked;
}

Shape Join(Shape first, const Shape& second, const Shape& third = {}) {
  first.Append(second);
  first.Append(third);
  return first;
}

Shape ParseLabels(std::string_view term, int ellipsis_rank) {
  Shape labels;
  const size_t dots = term.find(kDots);
  for (size_t at = 0; at < term.size(); ++at) {
    if (at == dots) {
      for (int axis = ellipsis_rank - 1; axis >= 0; --axis) labels.push_back(kEllipsis + axis);
      at += kDots.size() - 1;
    } else {
      Require(term[at] != '.', "'", term, "' may have one ellipsis, and no other dots");
      labels.push_back(static_cast<unsigned char>(term[at]));
    }
  }
  return labels;
}

// The label of every axis, and the size of every label.
struct Equation {
  explicit Equation(const PrepareContext& c) {
    std::string text = c.attr("equation").AsString();
    std::erase(text, ' ');
    const std::vector<std::string_view> sides = absl::StrSplit(text, "->");
    Require(sides.size() == 2, "the equation must have exactly one '->', but is '", text, "'");
    const std::vector<std::string_view> terms = absl::StrSplit(sides[0], ',');
    Require(terms.size() <= 2 && terms.size() == c.num_inputs(), "the equation '", text,
            "' must have one or two operands, and name all ", c.num_inputs());
    for (int input = 0; input < c.num_inputs(); ++input) AddInput(terms[input], c.shape(input));
    Require(ellipsis_shape.rank() == 0 || sides[1].find(kDots) != std::string_view::npos,
            "the output of '", text, "' needs an ellipsis, since the inputs' cover ",
            ellipsis_shape);
    output = ParseLabels(sides[1], ellipsis_shape.rank());
    for (int axis = 0; axis < ellipsis_shape.rank(); ++axis) {
      dims[kEllipsis + ellipsis_shape.rank() - 1 - axis] = ellipsis_shape[axis];
    }
    for (const int64_t label : output) {
      Require(Contains(inputs.front(), label) || Contains(inputs.back(), label), "the output of '",
              text, "' has a label that no input has");
    }
  }

  void AddInput(std::string_view term, const Shape& shape) {
    const Shape labels = ParseLabels(term, std::max(shape.rank() - ParseLabels(term, 0).rank(), 0));
    Require(labels.rank() == shape.rank(), "'", term, "' does not fit an input of shape ", shape);
    Shape covered;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int64_t label = labels[axis];
      if (label >= kEllipsis) {
        covered.push_back(shape[axis]);
        continue;
      }
      const bool seen =
          Contains(labels.Slice(0, axis), label) || (!inputs.empty() && Contains(inputs[0], label));
      const std::string what = "the axes labelled " + std::string(1, static_cast<char>(label));
      dims[label] = MergeDims(seen ? dims[label] : kUnknownDim, shape[axis], what);
    }
    ellipsis_shape = BroadcastShapes(ellipsis_shape, covered);
    inputs.push_back(labels);
  }

  std::vector<Shape> inputs;
  Shape output;
  Shape ellipsis_shape;
  ByLabel dims{};
};

// Where a tensor's labels lie in memory. Axes of one are left out, so broadcasting needs no more,
// and a repeated label gets the stride of the diagonal.
struct Layout {
  Layout(const Shape& axes, const Shape& shape) {
    const Shape dense = Strides(shape);
    for (int axis = 0; axis < axes.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      if (!Has(axes[axis])) labels.push_back(axes[axis]);
      strides[axes[axis]] += dense[axis];
    }
  }

  bool Has(int64_t label) const { return Contains(labels, label); }

  Shape Where(absl::FunctionRef<bool(int64_t)> wanted) const {
    Shape chosen;
    for (const int64_t label : labels) {
      if (wanted(label)) chosen.push_back(label);
    }
    return chosen;
  }

  // The stride of the group as one axis, if it is one.
  std::optional<int64_t> Merged(const Shape& group, const ByLabel& dims) const {
    for (int i = 1; i < group.rank(); ++i) {
      if (strides[group[i - 1]] != strides[group[i]] * dims[group[i]]) return std::nullopt;
    }
    return group.rank() == 0 ? 1 : strides[group.back()];
  }

  Shape labels;
  ByLabel strides{};
};

// A tensor's labels as a batch of matrices.
struct Grouping {
  Shape batch, rows, columns;
};

// Null unless the layout is already matrices that the fast kernels take.
std::optional<cpu::Product::Matrices> AsMatrices(const Layout& layout, const Grouping& groups,
                                                 const ByLabel& dims, bool may_be_transposed) {
  const auto row = layout.Merged(groups.rows, dims);
  const auto column = layout.Merged(groups.columns, dims);
  if (!row || !column) return std::nullopt;
  const bool transposed = *row == 1 && groups.rows.rank() > 0;
  if (*column != 1 && !(may_be_transposed && transposed)) return std::nullopt;
  return {{Pick(layout.strides, groups.batch), *row, *column}};
}

using RowSummer = void (*)(const void* from, int64_t rows, int64_t length, void* to);

template <class T>
void SumRows(const void* from, int64_t rows, int64_t length, void* to) {
  using Sum = std::conditional_t<std::is_same_v<T, float>, double, T>;
  for (int64_t row = 0; row < rows; ++row) {
    const T* first = static_cast<const T*>(from) + row * length;
    static_cast<T*>(to)[row] = static_cast<T>(std::accumulate(first, first + length, Sum()));
  }
}

// An input, made dense in the order `kept`, with its other labels summed away.
class Gathered {
 public:
  // The input as it is.
  Gathered() = default;
  Gathered(ScratchPlan& scratch, DType dtype, Layout& layout, const Shape& kept,
           const ByLabel& dims) {
    const Shape summed = layout.Where([&](int64_t label) { return !Contains(kept, label); });
    const Shape order = Join(kept, summed);
    staged_ = Staged::Input(scratch, dtype, Pick(dims, order), Pick(layout.strides, order));
    layout = Layout(kept, Pick(dims, kept));
    if (summed.rank() == 0) return;
    sum_ = Dispatch<NumberTypes>(dtype, []<class T>() -> RowSummer { return SumRows<T>; });
    rows_ = Pick(dims, kept).elements();
    length_ = Pick(dims, summed).elements();
    sums_at_ = scratch.Add(dtype, {rows_});
  }

  bool copies() const { return staged_.copies(); }

  const void* Read(const RunContext& r, int input) const {
    const void* dense = staged_.Read(r, r.in(input));
    if (sum_ == nullptr) return dense;
    sum_(dense, rows_, length_, r.scratch() + sums_at_);
    return r.scratch() + sums_at_;
  }

 private:
  Staged staged_;
  RowSummer sum_ = nullptr;
  int64_t rows_ = 0, length_ = 0;
  size_t sums_at_ = 0;
};

void ZeroOutput(RunContext& r) { ZeroElements(r.output(0), 0, r.output(0).size()); }

Kernel UnaryKernel(PrepareContext& c, const Equation& equation, const Layout& output) {
  ScratchPlan scratch(c);
  Layout input(equation.inputs[0], c.shape(0));
  Gathered gathered;
  if (input.labels.rank() > output.labels.rank()) {
    gathered = Gathered(scratch, c.dtype(0), input, output.labels, equation.dims);
  }
  return [gathered, copy = cpu::StridedCopy(
                        DTypeSize(c.dtype(0)), Pick(equation.dims, output.labels),
                        Pick(input.strides, output.labels), Pick(output.strides, output.labels))](
             RunContext& r) { copy.Run(gathered.Read(r, 0), r.out(0), r.pool()); };
}

Kernel BinaryKernel(PrepareContext& c, const Equation& equation, Layout output) {
  const ByLabel& dims = equation.dims;
  const DType dtype = c.dtype(0);
  Layout a(equation.inputs[0], c.shape(0));
  Layout b(equation.inputs[1], c.shape(1));
  // The output's last axis should be one of the product's columns.
  const bool swapped = output.labels.rank() > 0 && !b.Has(output.labels.back()) && !c.constant(1);
  if (swapped) std::swap(a, b);
  const Shape batch = output.Where([&](int64_t label) { return a.Has(label) && b.Has(label); });
  const Shape m = output.Where([&](int64_t label) { return !b.Has(label); });
  const Shape n = output.Where([&](int64_t label) { return !a.Has(label); });
  const Shape k = b.Where([&](int64_t label) { return a.Has(label) && !output.Has(label); });

  ScratchPlan scratch(c);
  cpu::Product product = {.batch = Pick(dims, batch),
                          .m = Pick(dims, m).elements(),
                          .n = Pick(dims, n).elements(),
                          .k = Pick(dims, k).elements()};
  const auto arrange = [&](Layout& layout, const Grouping& groups, cpu::Product::Matrices& result) {
    const Shape kept = Join(groups.batch, groups.rows, groups.columns);
    Gathered gathered;
    if (kept.rank() < layout.labels.rank() || !AsMatrices(layout, groups, dims, true)) {
      gathered = Gathered(scratch, dtype, layout, kept, dims);
    }
    result = *AsMatrices(layout, groups, dims, true);
    return gathered;
  };
  const Gathered from_a = arrange(a, {batch, m, k}, product.a);
  const Gathered from_b = arrange(b, {batch, k, n}, product.b);
  Staged to;
  if (!AsMatrices(output, {batch, m, n}, dims, false)) {
    const Shape order = Join(batch, m, n);
    to = Staged::Output(scratch, dtype, Pick(dims, order), Pick(output.strides, order));
    output = Layout(order, Pick(dims, order));
  }
  product.c = *AsMatrices(output, {batch, m, n}, dims, false);

  const int b_input = swapped ? 0 : 1;
  const Tensor* constant = from_b.copies() ? nullptr : c.constant(b_input);
  product.reuses_b = constant != nullptr;
  const WeightedSum sum(c, scratch, cpu::MakeProduct(c.pool(), dtype, product), constant);
  return sum.Describe(*c.outputs()[0].fact.shape, product.k, [=](RunContext& r) {
    sum.Run(r, from_a.Read(r, 1 - b_input), from_b.Read(r, b_input), to.Target(r, r.out(0)));
    to.Write(r, r.out(0));
  });
}

Kernel PrepareEinsum(PrepareContext& c) {
  const Equation equation(c);
  const Shape shape = Pick(equation.dims, equation.output);
  c.SetShape(0, shape);
  Dispatch<NumberTypes>(c.dtype(0), []<class>() {});
  if (c.shapes_only()) return {};
  if (shape.elements() == 0 || c.shape(0).elements() == 0 ||
      c.shape(c.num_inputs() - 1).elements() == 0) {
    return ZeroOutput;
  }
  const Layout output(equation.output, shape);
  Kernel kernel =
      c.num_inputs() == 1 ? UnaryKernel(c, equation, output) : BinaryKernel(c, equation, output);
  if (Pick(equation.dims, output.labels).elements() == shape.elements()) return kernel;
  // A label that the output repeats fills only a diagonal.
  return [kernel = std::move(kernel)](RunContext& r) {
    ZeroOutput(r);
    kernel(r);
  };
}

const OpRegistration kOps = {
    {"Einsum", "inputs: N*T -> output: T", "equation: string; N: int; T: type", PrepareEinsum,
     kPartialShapes | kWidensHalf},
};

}  // namespace
}  // namespace rillet
