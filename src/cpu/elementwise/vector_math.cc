#include "cpu/elementwise/vector_math.h"

#include <array>
#include <cstdint>
#include <utility>

#include "cpu/elementwise/transcendental.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/vector_math.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// After foreach_target.h.
#include "cpu/elementwise/vector_math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

template <UnaryOp kOp>
HWY_INLINE V Apply(V x) {
  using enum UnaryOp;
  const D d;
  if constexpr (kOp == kAbs) return hn::Abs(x);
  if constexpr (kOp == kNeg) return hn::Neg(x);
  if constexpr (kOp == kSign) {
    const V sign = hn::IfThenZeroElse(hn::Eq(x, hn::Zero(d)), hn::CopySignToAbs(hn::Set(d, 1), x));
    return hn::IfThenElse(hn::IsNaN(x), x, sign);
  }
  if constexpr (kOp == kSquare) return hn::Mul(x, x);
  if constexpr (kOp == kSqrt) return hn::Sqrt(x);
  if constexpr (kOp == kRsqrt) return hn::Div(hn::Set(d, 1), hn::Sqrt(x));
  if constexpr (kOp == kReciprocal) return hn::Div(hn::Set(d, 1), x);
  // Where rounding is emulated, it loses the sign of a zero.
  if constexpr (kOp == kFloor) return hn::CopySign(hn::Floor(x), x);
  if constexpr (kOp == kCeil) return hn::CopySign(hn::Ceil(x), x);
  if constexpr (kOp == kRound) return hn::CopySign(hn::Round(x), x);
  if constexpr (kOp == kRelu) return math::Relu(d, x);
  if constexpr (kOp == kRelu6) return math::Relu6(d, x);
  if constexpr (kOp == kElu) return math::Elu(d, x);
  if constexpr (kOp == kSelu) return math::Selu(d, x);
  if constexpr (kOp == kSoftplus) return math::Softplus(d, x);
  if constexpr (kOp == kSoftsign) return math::Softsign(d, x);
  if constexpr (kOp == kSigmoid) return math::Sigmoid(d, x);
  if constexpr (kOp == kTanh) return math::Tanh(d, x);
  if constexpr (kOp == kExp) return math::Exp(d, x);
  if constexpr (kOp == kExpm1) return math::Expm1(d, x);
  if constexpr (kOp == kLog) return math::Log(d, x);
  if constexpr (kOp == kLog1p) return math::Log1p(d, x);
  if constexpr (kOp == kErf) return math::Erf(d, x);
  if constexpr (kOp == kErfc) return math::Erfc(d, x);
}

template <BinaryOp kOp>
HWY_INLINE V Apply(V a, V b) {
  using enum BinaryOp;
  const D d;
  if constexpr (kOp == kAdd) return hn::Add(a, b);
  if constexpr (kOp == kSub) return hn::Sub(a, b);
  if constexpr (kOp == kMul) return hn::Mul(a, b);
  if constexpr (kOp == kDiv) return hn::Div(a, b);
  if constexpr (kOp == kMaximum) return math::Maximum(a, b);
  if constexpr (kOp == kMinimum) return math::Minimum(a, b);
  if constexpr (kOp == kSquaredDifference) return hn::Mul(hn::Sub(a, b), hn::Sub(a, b));
  if constexpr (kOp == kDivNoNan) return hn::IfThenZeroElse(hn::Eq(b, hn::Zero(d)), hn::Div(a, b));
  if constexpr (kOp == kMulNoNan) return hn::IfThenZeroElse(hn::Eq(b, hn::Zero(d)), hn::Mul(a, b));
  if constexpr (kOp == kLeakyRelu) return math::LeakyRelu(d, a, b);
  if constexpr (kOp == kReluGrad) {
    return hn::Mul(a, hn::IfThenElseZero(hn::Gt(b, hn::Zero(d)), hn::Set(d, 1)));
  }
  if constexpr (kOp == kSigmoidGrad) return hn::Mul(hn::Mul(b, a), hn::Sub(hn::Set(d, 1), a));
  if constexpr (kOp == kTanhGrad) return hn::Mul(b, hn::NegMulAdd(a, a, hn::Set(d, 1)));
}

template <Comparison kOp>
HWY_INLINE hn::Mask<D> Apply(V a, V b) {
  using enum Comparison;
  if constexpr (kOp == kEqual) return hn::Eq(a, b);
  // Ne is false for NaN on some targets.
  if constexpr (kOp == kNotEqual) return hn::Not(hn::Eq(a, b));
  if constexpr (kOp == kLess) return hn::Lt(a, b);
  if constexpr (kOp == kLessEqual) return hn::Le(a, b);
  if constexpr (kOp == kGreater) return hn::Gt(a, b);
  if constexpr (kOp == kGreaterEqual) return hn::Ge(a, b);
}

template <UnaryOp kOp>
void Unary(const float* x, float* y, size_t n) {
  const D d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= n; i += hn::Lanes(d)) {
    hn::StoreU(Apply<kOp>(hn::LoadU(d, x + i)), d, y + i);
  }
  if (i < n) math::StorePart(Apply<kOp>(math::LoadPart(d, x + i, n - i)), d, y + i, n - i);
}

template <bool kScalarA, bool kScalarB>
void Pow(const float* a, const float* b, float* y, size_t n) {
  if (kScalarB && *b == 2) return Unary<UnaryOp::kSquare>(a, y, n);
  if (!kScalarB || *b != 3) return cpu::Pow(a, kScalarA, b, kScalarB, y, n);
  const D d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= n; i += hn::Lanes(d)) {
    const V x = hn::LoadU(d, a + i);
    hn::StoreU(hn::Mul(hn::Mul(x, x), x), d, y + i);
  }
  for (; i < n; ++i) y[i] = a[i] * a[i] * a[i];
}

template <BinaryOp kOp, bool kScalarA, bool kScalarB>
void Binary(const float* a, const float* b, float* y, size_t n) {
  if (n == 0) return;
  if constexpr (kOp == BinaryOp::kPow) {
    Pow<kScalarA, kScalarB>(a, b, y, n);
  } else {
    const D d;
    const V scalar = hn::Set(d, kScalarA ? *a : *b);
    size_t i = 0;
    for (; i + hn::Lanes(d) <= n; i += hn::Lanes(d)) {
      hn::StoreU(Apply<kOp>(kScalarA ? scalar : hn::LoadU(d, a + i),
                            kScalarB ? scalar : hn::LoadU(d, b + i)),
                 d, y + i);
    }
    if (i == n) return;
    math::StorePart(Apply<kOp>(kScalarA ? scalar : math::LoadPart(d, a + i, n - i),
                               kScalarB ? scalar : math::LoadPart(d, b + i, n - i)),
                    d, y + i, n - i);
  }
}

template <Comparison kOp>
void Compare(const float* a, const float* b, bool* y, size_t n) {
  const D d;
  const hn::RebindToSigned<D> di;
  const hn::Rebind<uint8_t, D> bytes;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= n; i += hn::Lanes(d)) {
    const auto holds = hn::RebindMask(di, Apply<kOp>(hn::LoadU(d, a + i), hn::LoadU(d, b + i)));
    hn::StoreU(hn::DemoteTo(bytes, hn::IfThenElseZero(holds, hn::Set(di, 1))), bytes,
               reinterpret_cast<uint8_t*>(y + i));
  }
  for (; i < n; ++i) y[i] = hn::AllTrue(d, Apply<kOp>(hn::Set(d, a[i]), hn::Set(d, b[i])));
}

void Select(const bool* condition, const float* a, const float* b, float* y, size_t n) {
  const D d;
  const hn::RebindToSigned<D> di;
  const hn::Rebind<uint8_t, D> bytes;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= n; i += hn::Lanes(d)) {
    const auto flags = hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(condition + i));
    const auto is_false = hn::RebindMask(d, hn::Eq(hn::PromoteTo(di, flags), hn::Zero(di)));
    hn::StoreU(hn::IfThenElse(is_false, hn::LoadU(d, b + i), hn::LoadU(d, a + i)), d, y + i);
  }
  for (; i < n; ++i) y[i] = condition[i] ? a[i] : b[i];
}

template <size_t... kOps>
constexpr auto UnaryTable(std::index_sequence<kOps...>) {
  return std::array{&Unary<static_cast<UnaryOp>(kOps)>...};
}

template <size_t... kOps>
constexpr auto BinaryTable(std::index_sequence<kOps...>) {
  return std::array{std::array{&Binary<static_cast<BinaryOp>(kOps), false, false>,
                               &Binary<static_cast<BinaryOp>(kOps), false, true>,
                               &Binary<static_cast<BinaryOp>(kOps), true, false>}...};
}

template <size_t... kOps>
constexpr auto ComparisonTable(std::index_sequence<kOps...>) {
  return std::array{&Compare<static_cast<Comparison>(kOps)>...};
}

template <auto kLast>
constexpr std::make_index_sequence<static_cast<size_t>(kLast) + 1> kUpTo;

UnaryKernel FindUnary(UnaryOp op) {
  static constexpr auto kTable = UnaryTable(kUpTo<UnaryOp::kErfc>);
  return kTable.at(static_cast<size_t>(op));
}

BinaryKernel FindBinary(BinaryOp op, Operands operands) {
  static constexpr auto kTable = BinaryTable(kUpTo<BinaryOp::kTanhGrad>);
  return kTable.at(static_cast<size_t>(op)).at(static_cast<size_t>(operands));
}

ComparisonKernel FindComparison(Comparison comparison) {
  static constexpr auto kTable = ComparisonTable(kUpTo<Comparison::kGreaterEqual>);
  return kTable.at(static_cast<size_t>(comparison));
}

SelectKernel FindSelect() { return Select; }

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(FindUnary);
HWY_EXPORT(FindBinary);
HWY_EXPORT(FindComparison);
HWY_EXPORT(FindSelect);

template <class Op, size_t kCount>
std::optional<Op> Find(const std::pair<std::string_view, Op> (&names)[kCount],
                       std::string_view wanted) {
  for (const auto& [name, op] : names) {
    if (name == wanted) return op;
  }
  return std::nullopt;
}

}  // namespace

UnaryKernel GetUnaryKernel(UnaryOp op) { return HWY_DYNAMIC_DISPATCH(FindUnary)(op); }

BinaryKernel GetBinaryKernel(BinaryOp op, Operands operands) {
  return HWY_DYNAMIC_DISPATCH(FindBinary)(op, operands);
}

ComparisonKernel GetComparisonKernel(Comparison comparison) {
  return HWY_DYNAMIC_DISPATCH(FindComparison)(comparison);
}

SelectKernel GetSelectKernel() { return HWY_DYNAMIC_DISPATCH(FindSelect)(); }

std::optional<UnaryOp> UnaryOpNamed(std::string_view tf_op) {
  using enum UnaryOp;
  static constexpr std::pair<std::string_view, UnaryOp> kNames[] = {{"Abs", kAbs},
                                                                    {"Neg", kNeg},
                                                                    {"Sign", kSign},
                                                                    {"Square", kSquare},
                                                                    {"Sqrt", kSqrt},
                                                                    {"Rsqrt", kRsqrt},
                                                                    {"Reciprocal", kReciprocal},
                                                                    {"Inv", kReciprocal},
                                                                    {"Floor", kFloor},
                                                                    {"Ceil", kCeil},
                                                                    {"Round", kRound},
                                                                    {"Rint", kRound},
                                                                    {"Relu", kRelu},
                                                                    {"Relu6", kRelu6},
                                                                    {"Elu", kElu},
                                                                    {"Selu", kSelu},
                                                                    {"Softplus", kSoftplus},
                                                                    {"Softsign", kSoftsign},
                                                                    {"Sigmoid", kSigmoid},
                                                                    {"Tanh", kTanh},
                                                                    {"Exp", kExp},
                                                                    {"Expm1", kExpm1},
                                                                    {"Log", kLog},
                                                                    {"Log1p", kLog1p},
                                                                    {"Erf", kErf},
                                                                    {"Erfc", kErfc}};
  return Find(kNames, tf_op);
}

std::optional<BinaryOp> BinaryOpNamed(std::string_view tf_op) {
  using enum BinaryOp;
  static constexpr std::pair<std::string_view, BinaryOp> kNames[] = {
      {"Add", kAdd},
      {"AddV2", kAdd},
      {"Sub", kSub},
      {"Mul", kMul},
      {"Div", kDiv},
      {"RealDiv", kDiv},
      {"Maximum", kMaximum},
      {"Minimum", kMinimum},
      {"SquaredDifference", kSquaredDifference},
      {"DivNoNan", kDivNoNan},
      {"MulNoNan", kMulNoNan},
      {"Pow", kPow},
      {"ReluGrad", kReluGrad},
      {"SigmoidGrad", kSigmoidGrad},
      {"TanhGrad", kTanhGrad}};
  return Find(kNames, tf_op);
}

std::optional<Comparison> ComparisonNamed(std::string_view tf_op) {
  using enum Comparison;
  static constexpr std::pair<std::string_view, Comparison> kNames[] = {
      {"Equal", kEqual},         {"NotEqual", kNotEqual}, {"Less", kLess},
      {"LessEqual", kLessEqual}, {"Greater", kGreater},   {"GreaterEqual", kGreaterEqual}};
  return Find(kNames, tf_op);
}

double Cost(UnaryOp op) {
  const bool divides = op >= UnaryOp::kSqrt && op <= UnaryOp::kReciprocal;
  return divides || op >= UnaryOp::kElu ? 1.25 : 0.4;
}

double Cost(BinaryOp op) {
  if (op == BinaryOp::kPow) return 5;
  return op == BinaryOp::kDiv || op == BinaryOp::kDivNoNan ? 1 : 0.5;
}

}  // namespace rillet::cpu
#endif
