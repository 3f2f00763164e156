#include "tests/fuzz/edits.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "graph/op.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

constexpr int64_t kLargeInts[] = {INT32_MAX,
                                  INT32_MIN,
                                  INT64_MAX,
                                  INT64_MIN,
                                  INT32_MAX - 1,
                                  INT64_MAX - 1,
                                  1 << 16,
                                  1 << 30,
                                  int64_t{1} << 31,
                                  int64_t{1} << 32,
                                  int64_t{1} << 40,
                                  int64_t{1} << 62,
                                  255,
                                  4097,
                                  -(1 << 30),
                                  (int64_t{1} << 32) + 1};
constexpr float kFloats[] = {0,    -1,    0.5F,  2,     1e-30F, 1e5F,     -1e5F,
                             3e9F, -3e9F, 1e19F, 3e38F, NAN,    INFINITY, -INFINITY};

int64_t IntNear(int64_t old, Choices& choices) {
  const size_t way = choices.Below(4);
  if (way < 2) return choices.Of(kLargeInts);
  const auto small = static_cast<int64_t>(choices.Below(9));
  return way == 2 ? small - 3 : old + small - 4;
}

DType AnyDType(Choices& choices) { return static_cast<DType>(choices.Below(25)); }

void EditText(std::string& text, Choices& choices) {
  const size_t at = choices.Below(text.size() + 1);
  switch (choices.Below(5)) {
    case 0:
      return text.resize(at);
    case 1:
      text.insert(at, text.substr(choices.Below(text.size() + 1), 8));
      break;
    case 2:
      text.replace(at, 4, choices.Below(2) == 0 ? "\xff\xff\xff\x7f" : std::string(4, 0));
      break;
    default:
      text.replace(at, 1, 1, static_cast<char>(choices.Below(256)));
  }
}

void EditElement(Tensor& tensor, Choices& choices) {
  Require(tensor.size() > 0, "no element");
  tensor = tensor.Clone();
  const int64_t index = choices.Below(tensor.size());
  const size_t width = DTypeSize(tensor.dtype());
  if (tensor.dtype() == DType::kString) return EditText(tensor.data<std::string>()[index], choices);
  Require(IsPlain(tensor.dtype()), "no value");
  if (tensor.dtype() == DType::kFloat32) {
    tensor.data<float>()[index] = choices.Of(kFloats);
  } else if (tensor.dtype() == DType::kFloat64) {
    tensor.data<double>()[index] = choices.Of(kFloats);
  } else {
    int64_t value = 0;
    std::memcpy(&value, tensor.data() + index * width, std::min(width, sizeof value));
    value = tensor.dtype() == DType::kBool ? 1 - value : IntNear(value, choices);
    std::memcpy(tensor.data() + index * width, &value, std::min(width, sizeof value));
  }
  if (choices.Below(4) == 0) FillElements(tensor, index, tensor, 0, tensor.size());
}

// `from`'s elements, over and over.
Tensor Refilled(const Tensor& from, DType dtype, const Shape& shape) {
  constexpr int64_t kMostElements = 1 << 14;
  Require(shape.elements() <= kMostElements, "too large");
  Tensor to = Tensor::Zeros(dtype, shape);
  for (int64_t i = 0; dtype == from.dtype() && from.size() > 0 && i < to.size(); ++i) {
    CopyElements(from, i % from.size(), to, i, 1);
  }
  return to;
}

void EditShape(Shape& shape, Choices& choices) {
  constexpr int64_t kSizes[] = {0, 0, 0, 1, 1, 2, 3, 5, 17, 65};
  const int axis = choices.Below(shape.rank() + 1);
  const size_t way = axis == shape.rank() ? 0 : choices.Below(8);
  if (way == 0) {
    shape.Insert(axis, choices.Of(kSizes));
  } else if (way == 1) {
    shape.Erase(axis);
  } else if (way == 2) {
    // An empty tensor may be of any size along its other axes.
    shape[choices.Below(shape.rank())] = choices.Of(kLargeInts);
    shape[axis] = 0;
  } else {
    shape[axis] = way == 3 ? shape[axis] + 1 : choices.Of(kSizes);
  }
}

Attr Edited(const Attr& attr, Choices& choices) {
  constexpr const char* kWords[] = {"", "SAME", "VALID", "EXPLICIT", "NCHW", "NHWC", "NCDHW"};
  switch (attr.kind()) {
    case Attr::Kind::kInt:
      return IntNear(attr.AsInt(), choices);
    case Attr::Kind::kFloat:
      return choices.Of(kFloats);
    case Attr::Kind::kBool:
      return !attr.AsBool();
    case Attr::Kind::kType:
      return AnyDType(choices);
    case Attr::Kind::kString: {
      std::string text = attr.AsString();
      EditText(text, choices);
      return choices.Below(4) == 0 ? choices.Of(kWords) : text;
    }
    case Attr::Kind::kShape: {
      Shape shape = attr.AsShape().value_or(Shape());
      EditShape(shape, choices);
      // Files hold no dimension below -1.
      for (int64_t& dim : shape) dim = std::max(dim, kUnknownDim);
      return choices.Below(4) == 0 ? PartialShape() : shape;
    }
    case Attr::Kind::kTensor: {
      Tensor value = Refilled(attr.AsLiteral().values.Read(), attr.AsLiteral().dtype(),
                              attr.AsLiteral().shape);
      Shape shape = value.shape();
      choices.Below(2) == 0 ? EditElement(value, choices) : EditShape(shape, choices);
      return Literal(Refilled(value, value.dtype(), shape));
    }
    case Attr::Kind::kList: {
      std::vector<Attr> items = attr.AsList();
      const size_t way = items.empty() ? 0 : choices.Below(8);
      if (way == 0) items.push_back(items.empty() ? Attr(IntNear(0, choices)) : items.back());
      if (way == 1) items.pop_back();
      if (way > 1) {
        Attr& item = choices.Of(items);
        item = Edited(item, choices);
      }
      return items;
    }
    default:
      return attr;
  }
}

void EditAttr(NodeDef& node, Choices& choices) {
  const OpDef* op = FindOp(node.op);
  Require(op != nullptr, "no such op");
  op->CompleteAttrs(node.attrs);
  // Changing one node's dtype only fails its type check.
  std::vector<std::string> names;
  for (const AttrDef& def : op->attrs) {
    if (def.kind != Attr::Kind::kType || choices.Below(8) == 1) names.push_back(def.name);
  }
  Require(!names.empty(), "no attribute");
  const std::string& name = choices.Of(names);
  node.attrs.Set(name, Edited(node.attrs[name], choices));
}

Attr Retyped(const Attr& attr, DType from, DType to) {
  if (attr == Attr(from)) return to;
  if (attr.kind() == Attr::Kind::kTensor && attr.AsLiteral().dtype() == from) {
    return Literal(attr.AsLiteral().shape, Tensor(to, {0}));
  }
  if (attr.kind() != Attr::Kind::kList) return attr;
  std::vector<Attr> items = attr.AsList();
  for (Attr& item : items) item = Retyped(item, from, to);
  return items;
}

void Retype(std::span<NodeDef* const> nodes, std::span<Tensor* const> feeds, DType from, DType to) {
  Require(DTypeSize(to) > 0, "no such dtype");
  for (NodeDef* node : nodes) {
    for (const auto& [name, value] : Attrs(node->attrs)) {
      node->attrs.Set(name, Retyped(value, from, to));
    }
  }
  for (Tensor* feed : feeds) {
    if (feed->dtype() == from) *feed = Refilled(*feed, to, feed->shape());
  }
}

void ReplaceOp(NodeDef& node, Choices& choices) {
  std::vector<const OpDef*> ops = AllOps();
  std::erase_if(ops, [&](const OpDef* op) {
    return op->inputs.size() != node.inputs.size() ||
           std::ranges::any_of(op->attrs, [&](const AttrDef& def) {
             return !def.default_value && node.attrs.Find(def.name) == nullptr;
           });
  });
  Require(!ops.empty(), "no other op");
  const OpDef& op = *choices.Of(ops);
  node.op = op.name;
  for (const auto& [name, value] : std::exchange(node.attrs, {})) {
    if (op.FindAttr(name) != nullptr) node.attrs.Set(name, value);
  }
}

void EditEdge(NodeDef& node, const NodeDef& other, Choices& choices) {
  const size_t way = node.inputs.empty() ? 0 : choices.Below(5);
  if (way == 0) return node.inputs.push_back("^" + other.name);
  std::string& input = choices.Of(node.inputs);
  if (way == 1) {
    std::swap(input, choices.Of(node.inputs));
  } else {
    input = way == 2 || other.inputs.empty() ? other.name : choices.Of(other.inputs);
  }
}

}  // namespace

void Edit(std::span<NodeDef* const> nodes, std::span<Tensor* const> feeds, Choices& choices) {
  const size_t way = choices.Below(16);
  if (way < 9 && !feeds.empty()) {
    Tensor& feed = *choices.Of(feeds);
    if (way < 4) return EditElement(feed, choices);
    if (way == 4) return Retype(nodes, feeds, feed.dtype(), AnyDType(choices));
    const Shape old = feed.shape();
    Shape shape = old;
    EditShape(shape, choices);
    feed = Refilled(feed, feed.dtype(), shape);
    // Ops check that their inputs agree, so a change often goes further if the others follow it.
    for (Tensor* other : feeds) {
      if (way < 7 || other == &feed || shape.rank() != old.rank()) continue;
      Shape following = other->shape();
      for (int axis = 0; axis < old.rank(); ++axis) {
        if (shape[axis] != old[axis]) std::ranges::replace(following, old[axis], shape[axis]);
      }
      *other = Refilled(*other, other->dtype(), following);
    }
    return;
  }
  Require(!nodes.empty(), "no node");
  NodeDef& node = *choices.Of(nodes);
  if (way == 15) return ReplaceOp(node, choices);
  if (way == 14) return EditEdge(node, *choices.Of(nodes), choices);
  EditAttr(node, choices);
}

}  // namespace rillet
