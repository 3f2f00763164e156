#include "compiler/size_origins.h"

#include "base/symbols.h"
#include "compiler/regions.h"
#include "graph/control_flow.h"
#include "graph/op.h"

namespace rillet {

std::optional<Shape> SizesRead(const Node& node) {
  if (!node.op->Has(kReadsShapes)) return std::nullopt;
  if (node.Is("Shape")) return node.inputs[0].shape();
  if (!node.Is(kDimsOp)) return std::nullopt;
  Shape sizes(node.attrs["numbers"].AsInts());
  auto input = node.inputs.begin();
  for (int i = 0; i < sizes.rank(); ++i) {
    const auto axis = static_cast<int>(node.attrs["axes"].AsList()[i].AsInt());
    if (axis < 0) continue;
    const PartialShape& shape = (input++)->shape();
    sizes[i] = shape && axis < shape->rank() ? (*shape)[axis] : Symbols::kNothing;
  }
  return sizes;
}

void SizeOrigins::Note(Node& node) {
  stopped_ = stopped_ || node.op->Has(kMakesDead) ||
             (node.Is(kArgOp) && node.attrs.Find(kMayBeDeadMark) != nullptr);
  for (int i = 0; !stopped_ && i < std::ssize(node.outputs); ++i) Note(node.output(i));
}

void SizeOrigins::Note(Value value) {
  for (int axis = 0; value.shape() && axis < value.shape()->rank(); ++axis) {
    if (const int64_t dim = (*value.shape())[axis]; IsSymbol(dim))
      origins_.try_emplace(dim, Origin{value, axis});
  }
}

std::optional<Node> SizeOrigins::Reader(const Node& like, const Shape& sizes,
                                        const Fact& output) const {
  std::vector<Value> inputs;
  std::vector<Attr> numbers, axes;
  for (const int64_t size : sizes) {
    if (size > kFirstSymbol) {
      numbers.emplace_back(size);
      axes.emplace_back(-1);
      continue;
    }
    const auto origin = origins_.find(size);
    if (origin == origins_.end()) return std::nullopt;
    inputs.push_back(origin->second.value);
    numbers.emplace_back(0);
    axes.emplace_back(origin->second.axis);
  }
  Attrs attrs = {{"T", DTypesOf(inputs)},
                 {"out_type", output.dtype},
                 {"numbers", std::move(numbers)},
                 {"axes", std::move(axes)},
                 {"scalar", output.shape->rank() == 0}};
  return Node{.name = like.name,
              .op = FindOp(kDimsOp),
              .attrs = std::move(attrs),
              .inputs = std::move(inputs),
              .controls = like.controls,
              .outputs = {{output.dtype, output.shape}},
              .id = like.id};
}

}  // namespace rillet
