// Broadcasting arithmetic on two tensors.
#include <algorithm>

#include "ops/list/add_variants.h"
#include "ops/math/bias_format.h"
#include "ops/math/elementwise.h"
#include "tensor/reservation.h"

namespace rillet {
namespace {

constexpr auto kAdd = [](const auto& a, const auto& b) { return a + b; };
constexpr auto kSub = [](auto a, auto b) { return a - b; };
constexpr auto kMul = [](auto a, auto b) { return a * b; };
constexpr auto kMaximum = [](auto a, auto b) { return Larger(a, b); };
constexpr auto kMinimum = [](auto a, auto b) { return Smaller(a, b); };
constexpr auto kSquaredDifference = [](auto a, auto b) { return Conjugate(a - b) * (a - b); };

// Refuses zero. True for -1, by which the processor cannot divide the lowest integer.
template <class T>
bool CheckDivisor(T b) {
  Require(b != 0, "integer division by zero");
  return std::is_signed_v<T> && b == T(-1);
}

constexpr auto kDiv = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (CheckDivisor(b)) return -a;
  }
  return a / b;
};
constexpr auto kTruncateMod = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return CheckDivisor(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
};

// Whether rounding a quotient toward zero, which left `remainder`, rounded it up.
template <class T>
bool RoundedUp(T remainder, T b) {
  return remainder != 0 && (remainder > 0) != (b > 0);
}

constexpr auto kFloorMod = []<class T>(T a, T b) -> T {
  const T remainder = kTruncateMod(a, b);
  return RoundedUp(remainder, b) ? remainder + b : remainder;
};
constexpr auto kTruncateDiv = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return kDiv(a, b);
  } else {
    return std::trunc(a / b);
  }
};
constexpr auto kFloorDiv = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return kDiv(a, b) - (RoundedUp(kTruncateMod(a, b), b) ? 1 : 0);
  } else {
    return std::floor(a / b);
  }
};

constexpr auto kPow = []<class T>(T base, T exponent) -> T {
  if constexpr (std::is_integral_v<T>) {
    Require(exponent >= 0, "an integer cannot be raised to the negative power ", int64_t{exponent});
    T power = 1;
    for (; exponent > 0; exponent /= 2, base *= base) {
      if (exponent % 2 != 0) power *= base;
    }
    return power;
  } else {
    return exponent == T(0) ? T(1) : std::pow(base, exponent);
  }
};

constexpr auto kDivNoNan = []<class T>(T a, T b) { return b == T(0) ? T(0) : a / b; };
constexpr auto kMulNoNan = []<class T>(T a, T b) { return b == T(0) ? T(0) : a * b; };
constexpr auto kXdivy = []<class T>(T a, T b) { return a == T(0) ? T(0) : a / b; };
constexpr auto kXlogy = []<class T>(T a, T b) { return a == T(0) ? T(0) : a * std::log(b); };
constexpr auto kXlog1py = []<class T>(T a, T b) { return a == T(0) ? T(0) : a * Log1p(b); };
constexpr auto kAtan2 = [](auto y, auto x) { return std::atan2(y, x); };
constexpr auto kNextAfter = [](auto from, auto toward) { return std::nextafter(from, toward); };
constexpr auto kComplex = []<class T>(T real, T imag) { return std::complex<T>(real, imag); };

template <class T>
int ShiftCount(T count) {
  return static_cast<int>(std::clamp<T>(count, 0, 8 * sizeof(T) - 1));
}

constexpr auto kAnd = [](auto a, auto b) { return a & b; };
constexpr auto kOr = [](auto a, auto b) { return a | b; };
constexpr auto kXor = [](auto a, auto b) { return a ^ b; };
constexpr auto kLeftShift = [](auto a, auto b) { return a << ShiftCount(b); };
constexpr auto kRightShift = [](auto a, auto b) { return a >> ShiftCount(b); };

Kernel AddBias(PrepareContext& c, bool channels_first) {
  RequireMinRank(c.shape(0), 2, "value");
  RequireRank(c.shape(1), 1, "bias");
  Shape operands[] = {c.shape(0), Shape::Filled(c.shape(0).rank(), 1)};
  const int axis = channels_first ? 1 : c.shape(0).rank() - 1;
  operands[0][axis] = operands[1][axis] =
      MergeDims(c.shape(0)[axis], c.shape(1)[0], "the numbers of channels and of biases");
  if (c.dtype(0) == DType::kFloat32) return MapFloats(c, operands, cpu::BinaryOp::kAdd);
  return Map(c, operands, BinaryLoop<NumberTypes, kAdd>(c.dtype(0)));
}

Kernel PrepareBiasAdd(PrepareContext& c) { return AddBias(c, BiasChannelsFirst(c)); }
Kernel PrepareBiasAddV1(PrepareContext& c) { return AddBias(c, false); }

void AddFloats(const Block& block) {
  static const cpu::BinaryKernel kernel =
      cpu::GetBinaryKernel(cpu::BinaryOp::kAdd, cpu::Operands::kVectorVector);
  kernel(static_cast<const float*>(block.in[0]), static_cast<const float*>(block.in[1]),
         static_cast<float*>(block.out), block.size);
}

Kernel PrepareAddN(PrepareContext& c) {
  Require(c.num_inputs() > 0, "there must be at least one input");
  Shape shape = c.shape(0);
  for (int i = 1; i < c.num_inputs(); ++i) shape = MergeShapes(shape, c.shape(i), "shapes");
  if (c.num_inputs() == 1) {
    c.SetView(0, 0, shape);
    return {};
  }
  if (c.dtype(0) == DType::kVariant) return PrepareAddVariants(c);
  c.SetShape(0, shape);
  const auto add =
      c.dtype(0) == DType::kFloat32 ? AddFloats : BinaryLoop<NumberTypes, kAdd>(c.dtype(0)).run;
  return [add, bytes = DTypeSize(c.dtype(0))](RunContext& r) {
    const int last = r.num_inputs() - 1;
    r.pool().ParallelFor(r.output(0).size(), 0.5 * last, [&](int64_t begin, int64_t end) {
      // The output may be any input, so only the last addition writes to it.
      alignas(64) std::byte partial[4096];
      const size_t step = sizeof(partial) / bytes;
      for (size_t first = begin; first < end; first += step) {
        Block block{.in = {r.in(0) + first * bytes}, .size = std::min<size_t>(step, end - first)};
        for (int i = 1; i <= last; ++i) {
          block.in[1] = r.in(i) + first * bytes;
          block.out = i == last ? r.out(0) + first * bytes : partial;
          add(block);
          block.in[0] = partial;
        }
      }
    });
  };
}

Kernel PrepareAdd(PrepareContext& c) {
  Kernel add = Binary<NumberTypes::With<std::string>, kAdd>(c);
  if (!add || c.dtype(0) != DType::kString) return add;
  return [add = std::move(add)](RunContext& r) {
    for (int i = 0; AnyMemoryLimit() && i < 2; ++i) {
      const double copies = static_cast<double>(r.output(0).size()) / r.input(i).size();
      ChargeText(r.output(0), copies * TextBytes(r.input(i).values<std::string>()));
    }
    add(r);
  };
}

template <class List, auto kFunction, int kCost = 1>
constexpr OpSpec Row(const char* name) {
  return {name, kBinarySignature, "T: type", Binary<List, kFunction, kCost>, kMapsInPlace};
}

using PowTypes = InexactTypes::With<int8_t, int16_t, int32_t, int64_t>;
using ModTypes = FloatTypes::With<int32_t, int64_t>;
constexpr int kDivisionCost = 20;

const OpRegistration kOps = {
    {"Add", kBinarySignature, "T: type", PrepareAdd, kMapsInPlace},
    Row<NumberTypes, kAdd>("AddV2"),
    Row<NumberTypes, kSub>("Sub"),
    Row<NumberTypes, kMul>("Mul"),
    Row<RealTypes, kMaximum>("Maximum"),
    Row<RealTypes, kMinimum>("Minimum"),
    Row<InexactTypes::With<int32_t, int64_t>, kSquaredDifference>("SquaredDifference"),
    Row<NumberTypes, kDiv, kDivisionCost>("Div"),
    Row<InexactTypes, kDiv, kDivisionCost>("RealDiv"),
    Row<RealTypes, kTruncateDiv, kDivisionCost>("TruncateDiv"),
    Row<RealTypes, kFloorDiv, kDivisionCost>("FloorDiv"),
    Row<ModTypes, kTruncateMod, kDivisionCost>("Mod"),
    Row<ModTypes, kTruncateMod, kDivisionCost>("TruncateMod"),
    Row<RealTypes, kFloorMod, kDivisionCost>("FloorMod"),
    Row<PowTypes, kPow, kLibraryCost>("Pow"),
    Row<InexactTypes, kDivNoNan, kDivisionCost>("DivNoNan"),
    Row<InexactTypes, kMulNoNan>("MulNoNan"),
    Row<InexactTypes, kXdivy, kDivisionCost>("Xdivy"),
    Row<InexactTypes, kXlogy, kLibraryCost>("Xlogy"),
    Row<InexactTypes, kXlog1py, kLibraryCost>("Xlog1py"),
    Row<IntTypes, kAnd>("BitwiseAnd"),
    Row<IntTypes, kOr>("BitwiseOr"),
    Row<IntTypes, kXor>("BitwiseXor"),
    Row<IntTypes, kLeftShift>("LeftShift"),
    Row<IntTypes, kRightShift>("RightShift"),
    {"Atan2", "y: T, x: T -> z: T", "T: type", Binary<FloatTypes, kAtan2, kLibraryCost>,
     kMapsInPlace},
    {"NextAfter", "x1: T, x2: T -> output: T", "T: type = float32",
     Binary<FloatTypes, kNextAfter, 10>, kPartialShapes | kInPlace},
    {"Complex", "real: T, imag: T -> out: Tout", "T: type = float32; Tout: type = complex64",
     Binary<FloatTypes, kComplex>, kPartialShapes},
    {"BiasAdd", "value: T, bias: T -> output: T", "T: type; data_format: string = 'NHWC'",
     PrepareBiasAdd, kMapsInPlace & ~kElementwise},
    {"BiasAddV1", "value: T, bias: T -> output: T", "T: type", PrepareBiasAddV1, kMapsInPlace},
    {"AddN", "inputs: N*T -> sum: T", "N: int; T: type", PrepareAddN, kMapsInPlace},
    {"AccumulateNV2", "inputs: N*T -> sum: T", "N: int; T: type; shape: shape", PrepareAddN,
     kMapsInPlace},
};

}  // namespace
}  // namespace rillet
