// Fourier transforms over the last one, two or three axes.
#include "ops/audio/fourier.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

template <class T>
using Fouriers = std::vector<std::shared_ptr<Fourier<T>>>;

template <class T>
Fouriers<T> GetFouriers(const PrepareContext& c, const Shape& lengths) {
  Fouriers<T> fouriers;
  for (const int64_t length : lengths) fouriers.push_back(Fourier<T>::Get(c, length));
  return fouriers;
}

// Transforms the axes from `first_axis` on, one for each of `fouriers`.
template <class T>
void TransformAxes(ThreadPool& pool, std::span<const std::shared_ptr<Fourier<T>>> fouriers,
                   const Shape& shape, int first_axis, bool inverse, const std::complex<T>* in,
                   std::complex<T>* out) {
  int axis = first_axis;
  for (const auto& fourier : fouriers) {
    const int64_t length = shape[axis];
    const int64_t stride = shape.Product(++axis, shape.rank());
    fourier->ForEachLine(pool, shape.elements() / length, [&](LineTransform<T>& fft, int64_t line) {
      const int64_t first = line / stride * stride * length + line % stride;
      fft.Transform(in + first, out + first, stride, inverse);
    });
    in = out;
  }
}

// Where row number `row` of the corner `cropped` starts, in a tensor of shape `whole`.
int64_t RowStart(const Shape& whole, const Shape& cropped, int64_t row) {
  int64_t start = 0;
  int64_t stride = whole.back();
  for (int axis = whole.rank() - 2; axis >= 0; --axis) {
    start += row % cropped[axis] * stride;
    row /= cropped[axis];
    stride *= whole[axis];
  }
  return start;
}

Kernel PrepareComplex(PrepareContext& c, int rank, bool inverse) {
  const Shape shape = c.shape(0);
  RequireMinRank(shape, rank, "the input");
  c.SetShape(0, shape);
  if (c.shapes_only() || shape.elements() == 0) return {};
  const int first_axis = shape.rank() - rank;
  return Dispatch<ComplexTypes>(c.dtype(0), [&]<class Complex>() -> Kernel {
    using T = Complex::value_type;
    return [=, fouriers = GetFouriers<T>(c, shape.From(first_axis))](RunContext& r) {
      TransformAxes<T>(r.pool(), fouriers, shape, first_axis, inverse, r.in<Complex>(0),
                       r.out<Complex>(0));
    };
  });
}

// `bins` is the shape of the half spectrum.
template <class T>
void RealForward(RunContext& r, const Fouriers<T>& fouriers, const Shape& bins) {
  auto* out = r.out<std::complex<T>>(0);
  fouriers.back()->ForEachLine(
      r.pool(), bins.elements() / bins.back(), [&](LineTransform<T>& fft, int64_t row) {
        fft.RealForward(r.in<T>(0) + RowStart(r.input(0).shape(), bins, row),
                        out + row * bins.back());
      });
  TransformAxes<T>(r.pool(), std::span(fouriers).first(fouriers.size() - 1), bins,
                   bins.rank() - fouriers.size(), false, out, out);
}

template <class T>
void RealInverse(RunContext& r, const Fouriers<T>& fouriers, const Shape& bins) {
  const int64_t rows = bins.elements() / bins.back();
  const auto* in = r.in<std::complex<T>>(0);
  const Shape* in_shape = &r.input(0).shape();
  if (fouriers.size() > 1) {
    auto* work = r.scratch<std::complex<T>>();
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(in + RowStart(*in_shape, bins, row), bins.back(), work + row * bins.back());
    }
    TransformAxes<T>(r.pool(), std::span(fouriers).first(fouriers.size() - 1), bins,
                     bins.rank() - fouriers.size(), true, work, work);
    in = work;
    in_shape = &bins;
  }
  const int64_t length = r.output(0).shape().back();
  fouriers.back()->ForEachLine(r.pool(), rows, [&](LineTransform<T>& fft, int64_t row) {
    fft.RealInverse(in + RowStart(*in_shape, bins, row), r.out<T>(0) + row * length);
  });
}

Kernel PrepareReal(PrepareContext& c, int rank, bool inverse) {
  const Shape& input = c.shape(0);
  RequireMinRank(input, rank, "the input");
  MergeShapes(c.shape(1), {rank}, "fft_length's shape and [the number of axes]");
  const DType real = c.attr("Treal").AsType();
  const DType complex = c.attr("Tcomplex").AsType();
  Require(complex == (real == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128), real,
          " and ", complex, " must have the same precision");

  const Shape lengths = ShapeFromTensor(c.value(1));
  Shape samples = input.Slice(0, input.rank() - rank);
  samples.Append(lengths);
  Shape bins = samples;
  if (samples.back() > 0) bins[bins.rank() - 1] = samples.back() / 2 + 1;
  const Shape& needed = inverse ? bins : samples;
  for (int axis = 0; axis < input.rank(); ++axis) {
    Require(input[axis] <= 0 || input[axis] >= needed[axis], "fft_length ", lengths,
            " needs an input of at least ", needed, ", but it has shape ", input);
  }
  c.SetShape(0, inverse ? samples : bins);
  if (c.shapes_only() || samples.elements() == 0) return {};
  if (input.elements() == 0) {
    return [](RunContext& r) { ZeroElements(r.output(0), 0, r.output(0).size()); };
  }
  if (inverse && rank > 1) c.ReserveScratch(bins.elements() * DTypeSize(complex));
  return Dispatch<FloatTypes>(real, [&]<class T>() -> Kernel {
    return [=, fouriers = GetFouriers<T>(c, lengths)](RunContext& r) {
      (inverse ? RealInverse<T> : RealForward<T>)(r, fouriers, bins);
    };
  });
}

template <Kernel (*kPrepare)(PrepareContext&, int, bool), int kRank, bool kInverse>
Kernel Axes(PrepareContext& c) {
  return kPrepare(c, kRank, kInverse);
}

constexpr const char* kComplexArgs = "input: Tcomplex -> output: Tcomplex";
constexpr const char* kComplexAttrs = "Tcomplex: type = complex64";
constexpr const char* kForwardArgs = "input: Treal, fft_length: host int32 -> output: Tcomplex";
constexpr const char* kInverseArgs = "input: Tcomplex, fft_length: host int32 -> output: Treal";
constexpr const char* kRealAttrs = "Treal: type = float32; Tcomplex: type = complex64";

const OpRegistration kOps = {
    {"FFT", kComplexArgs, kComplexAttrs, Axes<PrepareComplex, 1, false>, kPartialShapes},
    {"FFT2D", kComplexArgs, kComplexAttrs, Axes<PrepareComplex, 2, false>, kPartialShapes},
    {"FFT3D", kComplexArgs, kComplexAttrs, Axes<PrepareComplex, 3, false>, kPartialShapes},
    {"IFFT", kComplexArgs, kComplexAttrs, Axes<PrepareComplex, 1, true>, kPartialShapes},
    {"IFFT2D", kComplexArgs, kComplexAttrs, Axes<PrepareComplex, 2, true>, kPartialShapes},
    {"IFFT3D", kComplexArgs, kComplexAttrs, Axes<PrepareComplex, 3, true>, kPartialShapes},
    {"RFFT", kForwardArgs, kRealAttrs, Axes<PrepareReal, 1, false>, kPartialShapes},
    {"RFFT2D", kForwardArgs, kRealAttrs, Axes<PrepareReal, 2, false>, kPartialShapes},
    {"RFFT3D", kForwardArgs, kRealAttrs, Axes<PrepareReal, 3, false>, kPartialShapes},
    {"IRFFT", kInverseArgs, kRealAttrs, Axes<PrepareReal, 1, true>, kPartialShapes},
    {"IRFFT2D", kInverseArgs, kRealAttrs, Axes<PrepareReal, 2, true>, kPartialShapes},
    {"IRFFT3D", kInverseArgs, kRealAttrs, Axes<PrepareReal, 3, true>, kPartialShapes},
};

}  // namespace
}  // namespace rillet
