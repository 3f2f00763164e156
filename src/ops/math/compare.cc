// Comparisons, logic, and choosing between elements.
#include <algorithm>

#include "ops/math/elementwise.h"

namespace rillet {
namespace {

constexpr auto kEqual = [](const auto& a, const auto& b) { return a == b; };
constexpr auto kNotEqual = [](const auto& a, const auto& b) { return a != b; };
constexpr auto kLess = [](auto a, auto b) { return a < b; };
constexpr auto kLessEqual = [](auto a, auto b) { return a <= b; };
constexpr auto kGreater = [](auto a, auto b) { return a > b; };
constexpr auto kGreaterEqual = [](auto a, auto b) { return a >= b; };
constexpr auto kIsNear = [](auto a, auto b, float tolerance) {
  return std::abs(a - b) <= tolerance;
};
constexpr auto kAnd = [](bool a, bool b) { return a && b; };
constexpr auto kOr = [](bool a, bool b) { return a || b; };
constexpr auto kNot = [](bool a) { return !a; };

bool CanBroadcast(const Shape& a, const Shape& b) {
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const int64_t x = a[a.rank() - back];
    const int64_t y = b[b.rank() - back];
    if (x != y && x != 1 && y != 1) return false;
  }
  return true;
}

// Map() would compare these one call at a time, since it cannot repeat a string.
Kernel CompareWithOneString(PrepareContext& c, bool when_equal) {
  const int one = c.shape(1).rank() == 0 ? 1 : 0;
  c.SetShape(0, c.shape(1 - one));
  return [one, when_equal](RunContext& r) {
    const std::string_view wanted = *r.in<std::string>(one);
    std::ranges::transform(r.input(1 - one).values<std::string>(), r.out<bool>(0),
                           [=](std::string_view text) { return (text == wanted) == when_equal; });
  };
}

template <auto kCompare>
Kernel PrepareEquality(PrepareContext& c) {
  const bool has_scalar = c.shape(0).rank() == 0 || c.shape(1).rank() == 0;
  if (has_scalar && c.dtype(0) == DType::kString) return CompareWithOneString(c, kCompare(0, 0));
  const Loop loop =
      BinaryLoop<NumberTypes::With<bool, std::string>, kCompare>(StorageType(c.dtype(0)));
  if (!c.attr("incompatible_shape_error").AsBool()) {
    // Shapes that do not broadcast give a scalar, so unknown dimensions leave the rank unknown.
    if (!has_scalar && !(c.shape(0).known() && c.shape(1).known())) return {};
    if (!CanBroadcast(c.shape(0), c.shape(1))) {
      c.SetConstant(0, Tensor::Scalar(kCompare(0, 1)));
      return {};
    }
  }
  return Map(c, loop);
}

Kernel PrepareApproximateEqual(PrepareContext& c) {
  MergeShapes(c.shape(0), c.shape(1), "shapes");
  Loop loop = BinaryLoop<FloatTypes, kIsNear>(c.dtype(0));
  loop.parameter = c.attr("tolerance").AsFloat();
  return Map(c, loop);
}

// Selecting only moves elements, so one type stands for all plain dtypes of its size.
template <size_t kBytes>
struct [[gnu::may_alias]] Bytes {
  std::byte bytes[kBytes];
};

template <class T>
void SelectBlock(const Block& block) {
  const auto* condition = static_cast<const bool*>(block.in[0]);
  for (size_t i = 0; i < block.size; ++i) {
    static_cast<T*>(block.out)[i] = static_cast<const T*>(block.in[condition[i] ? 1 : 2])[i];
  }
}

void SelectFloats(const Block& block) {
  static const cpu::SelectKernel kernel = cpu::GetSelectKernel();
  kernel(static_cast<const bool*>(block.in[0]), static_cast<const float*>(block.in[1]),
         static_cast<const float*>(block.in[2]), static_cast<float*>(block.out), block.size);
}

Loop SelectLoop(DType dtype) {
  if (dtype == DType::kFloat32) return {SelectFloats, dtype, 0.5};
  switch (DTypeSize(dtype)) {
    case 1:
      return {SelectBlock<Bytes<1>>, dtype};
    case 2:
      return {SelectBlock<Bytes<2>>, dtype};
    case 4:
      return {SelectBlock<Bytes<4>>, dtype};
    case 8:
      return {SelectBlock<Bytes<8>>, dtype};
    default:
      return {SelectBlock<Bytes<16>>, dtype};
  }
}

Kernel Select(PrepareContext& c, const std::array<Shape, 3>& operands) {
  if (IsPlain(c.dtype(1))) return Map(c, operands, SelectLoop(c.dtype(1)));
  const Shape result = BroadcastShapes(BroadcastShapes(operands[0], operands[1]), operands[2]);
  c.SetShape(0, result);
  if (c.shapes_only() || result.elements() == 0) return {};
  // One string may be chosen many times, and CopyElements counts each against the memory limit.
  return [walk = Broadcast(result, operands)](RunContext& r) {
    r.pool().ParallelFor(r.output(0).size(), 50, [&](int64_t begin, int64_t end) {
      walk.ForEachRun(begin, end, 1, [&](const auto& offsets, int64_t position, int64_t) {
        const int input = r.in<bool>(0)[offsets[0]] ? 1 : 2;
        CopyElements(r.input(input), offsets[input], r.output(0), position, 1);
      });
    });
  };
}

// The condition is a scalar, chooses rows, or has the branches' shape.
Kernel PrepareSelect(PrepareContext& c) {
  Shape shape = MergeShapes(c.shape(1), c.shape(2), "the shapes of t and e");
  Shape condition = c.shape(0);
  if (condition.rank() == 1 && shape.rank() > 1) {
    shape[0] = MergeDims(condition[0], shape[0], "the numbers of conditions and of rows");
    condition = Shape::Filled(shape.rank(), 1);
    condition[0] = shape[0];
  } else if (condition.rank() > 0) {
    condition = shape = MergeShapes(condition, shape, "the shapes of condition and t");
  }
  return Select(c, {condition, shape, shape});
}

Kernel PrepareSelectV2(PrepareContext& c) {
  return Select(c, {c.shape(0), c.shape(1), c.shape(2)});
}

template <class T>
T Clip(T x, T low, T high) {
  if constexpr (kIsComplex<T>) {
    return {Clip(x.real(), low.real(), high.real()), Clip(x.imag(), low.imag(), high.imag())};
  } else {
    return std::max(std::min(x, high), low);
  }
}

constexpr auto kClip = [](auto x, auto low, auto high) { return Clip(x, low, high); };

Kernel PrepareClipByValue(PrepareContext& c) {
  for (int bound : {1, 2}) {
    Require(c.shape(bound).rank() == 0 || Compatible(c.shape(bound), c.shape(0)),
            "a bound must be a scalar or have shape ", c.shape(0), ", but has shape ",
            c.shape(bound));
  }
  return Map(c,
             Dispatch<NumberTypes>(c.dtype(0), []<class T>() { return LoopOf<kClip, T, T, T>(); }));
}

constexpr const char* kPredicate = "x: T, y: T -> z: bool";
constexpr const char* kEqualityAttrs = "T: type; incompatible_shape_error: bool = true";
constexpr const char* kConnective = "x: bool, y: bool -> z: bool";
constexpr const char* kSelect = "condition: bool, t: T, e: T -> output: T";

const OpRegistration kOps = {
    {"Equal", kPredicate, kEqualityAttrs, PrepareEquality<kEqual>, kMaps},
    {"NotEqual", kPredicate, kEqualityAttrs, PrepareEquality<kNotEqual>, kMaps},
    {"Less", kPredicate, "T: type", Binary<RealTypes, kLess>, kMaps},
    {"LessEqual", kPredicate, "T: type", Binary<RealTypes, kLessEqual>, kMaps},
    {"Greater", kPredicate, "T: type", Binary<RealTypes, kGreater>, kMaps},
    {"GreaterEqual", kPredicate, "T: type", Binary<RealTypes, kGreaterEqual>, kMaps},
    {"ApproximateEqual", kPredicate, "T: type; tolerance: float = 1e-05", PrepareApproximateEqual,
     kMaps},
    {"LogicalAnd", kConnective, "", Binary<Types<bool>, kAnd>,
     kPartialShapes | kInPlace | kElementwise},
    {"LogicalOr", kConnective, "", Binary<Types<bool>, kOr>,
     kPartialShapes | kInPlace | kElementwise},
    {"LogicalNot", "x: bool -> y: bool", "", Unary<Types<bool>, kNot>,
     kPartialShapes | kInPlace | kElementwise},
    {"Select", kSelect, "T: type", PrepareSelect, kPartialShapes | kInPlace},
    {"SelectV2", kSelect, "T: type", PrepareSelectV2, kPartialShapes | kInPlace | kElementwise},
    {"ClipByValue", "t: T, clip_value_min: T, clip_value_max: T -> output: T", "T: type",
     PrepareClipByValue, kMapsInPlace},
};

}  // namespace
}  // namespace rillet
