#include "ops/math/cast.h"

#include <algorithm>
#include <cstring>

#include "ops/math/elementwise.h"

namespace rillet {
namespace {

using CastTypes = NumberTypes::With<bool, Float16, BFloat16>;

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class To, class From>
To Converted(From x) {
  if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return Converted<To>(x.real());
  } else if constexpr (kIsComplex<To> && !kIsComplex<From>) {
    return To(static_cast<To::value_type>(x));
  } else if constexpr (kIsHalf<To> || kIsHalf<From>) {
    // TensorFlow goes through float32 too, so a double is rounded twice. The volatile keeps the
    // compiler from joining the two steps.
    const volatile auto single = static_cast<float>(x);
    return static_cast<To>(single);
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    return FloatToInt<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
void Convert(const void* from, void* to, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    static_cast<To*>(to)[i] = Converted<To>(static_cast<const From*>(from)[i]);
  }
}

// Bits stored after the binary point; none for integers.
int FractionBits(DType dtype) {
  if (dtype == DType::kFloat64 || dtype == DType::kComplex128) return 52;
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) return 23;
  if (dtype == DType::kFloat16) return 10;
  return dtype == DType::kBFloat16 ? 7 : 0;
}

void ClearLowBits(std::byte* doubles, size_t count, int bits) {
  constexpr uint64_t kInfinity = uint64_t{0x7ff} << 52;
  for (size_t i = 0; i < count; ++i, doubles += sizeof(double)) {
    uint64_t word = 0;
    std::memcpy(&word, doubles, sizeof(word));
    const bool is_nan = word << 1 > kInfinity << 1;
    if (!is_nan) word = word >> bits << bits;
    std::memcpy(doubles, &word, sizeof(word));
  }
}

Kernel PrepareCast(PrepareContext& c) {
  if (c.dtype(0) == c.output_dtype(0)) {
    c.SetView(0, 0, c.shape(0));
    return {};
  }
  c.SetShape(0, c.shape(0));
  return
      [convert = Converter(c.dtype(0), c.output_dtype(0), c.attr("Truncate").AsBool()),
       from_bytes = DTypeSize(c.dtype(0)), to_bytes = DTypeSize(c.output_dtype(0))](RunContext& r) {
        r.pool().ParallelFor(r.input(0).size(), 1, [&](int64_t begin, int64_t end) {
          convert(r.in(0) + begin * from_bytes, r.out(0) + begin * to_bytes, end - begin);
        });
      };
}

const OpRegistration kOps = {
    {"Cast", "x: SrcT -> y: DstT", "SrcT: type; DstT: type; Truncate: bool = false", PrepareCast,
     kPartialShapes | kElementwise},
};

}  // namespace

Converter::Converter(DType from, DType to, bool truncate)
    : from_bytes_(DTypeSize(from)), to_bytes_(DTypeSize(to)) {
  if (!IsPlain(from) || !IsPlain(to)) Fail(Code::kUnimplemented, "cannot cast ", from, " to ", to);
  from = StorageType(from);
  to = StorageType(to);
  if (truncate && FractionBits(to) > 0 && FractionBits(to) < FractionBits(from)) {
    dropped_bits_ = FractionBits(DType::kFloat64) - FractionBits(to);
  } else {
    narrow_ = cpu::GetConvertKernel(from, to);
    if (narrow_ != nullptr) return;
  }
  const DType wide = Dispatch<CastTypes>(from, [&]<class T>() {
    if (!std::is_same_v<T, Widest<T>> || dropped_bits_ > 0) widen_ = Convert<T, Widest<T>>;
    return kDTypeOf<Widest<T>>;
  });
  parts_ = DTypeSize(wide) / sizeof(double);
  narrow_ = Dispatch<Types<int64_t, uint64_t, double, Complex128>>(wide, [to]<class Wide>() {
    return Dispatch<CastTypes>(to,
                               []<class To>() -> cpu::ConvertKernel { return Convert<Wide, To>; });
  });
}

void Converter::operator()(const void* from, void* to, size_t count) const {
  if (widen_ == nullptr) return narrow_(from, to, count);
  constexpr size_t kStep = 256;
  alignas(64) std::byte wide[kStep * sizeof(Complex128)];
  for (size_t first = 0; first < count; first += kStep) {
    const size_t size = std::min(kStep, count - first);
    widen_(static_cast<const std::byte*>(from) + first * from_bytes_, wide, size);
    if (dropped_bits_ > 0) ClearLowBits(wide, size * parts_, dropped_bits_);
    narrow_(wide, static_cast<std::byte*>(to) + first * to_bytes_, size);
  }
}

}  // namespace rillet
