// Discrete Fourier transforms of any length, in n log n time.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "graph/kernel.h"
#include "tensor/object.h"

namespace rillet {

inline constexpr int64_t kMaxFftLength = int64_t{1} << 27;

// Transforms of one length n, for one thread at a time. Inverses divide by n.
template <class T>
class LineTransform {
 public:
  using Complex = std::complex<T>;

  virtual ~LineTransform() = default;

  // Elements are `stride` apart on both sides, and `in` may be `out`.
  virtual void Transform(const Complex* in, Complex* out, int64_t stride, bool inverse) = 0;
  // Between n samples and the first n / 2 + 1 bins.
  virtual void RealForward(const T* samples, Complex* bins) = 0;
  virtual void RealInverse(const Complex* bins, T* samples) = 0;

  // For callers to size and use as they like.
  std::vector<T> spare_samples;
  std::vector<Complex> spare_bins;
};

// Lends a LineTransform to each thread that asks. T is float or double.
template <class T>
class Fourier final : public Object {
 public:
  // The model's one object for this length, which must be positive.
  static std::shared_ptr<Fourier> Get(const PrepareContext& c, int64_t length);

  explicit Fourier(int64_t length);

  // Calls `work` for each line in [0, lines), in parallel.
  void ForEachLine(ThreadPool& pool, int64_t lines,
                   absl::FunctionRef<void(LineTransform<T>&, int64_t line)> work);

 private:
  std::unique_ptr<LineTransform<T>> Borrow();

  const int64_t length_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<LineTransform<T>>> idle_;
};

}  // namespace rillet
