#include "ops/audio/fourier.h"

#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "base/error.h"
#include "graph/resources.h"

namespace rillet {
namespace {

// Eigen spends time p on each element for a prime factor p, and cannot do length 1.
bool SuitsEigen(int64_t length) {
  if (length == 1) return false;
  for (const int prime : {2, 3, 5, 7, 11, 13}) {
    while (length % prime == 0) length /= prime;
  }
  return length == 1;
}

template <class T>
Eigen::FFT<T> MakeEngine() {
  Eigen::FFT<T> engine;
  engine.SetFlag(Eigen::FFT<T>::HalfSpectrum);
  engine.SetFlag(Eigen::FFT<T>::Unscaled);
  return engine;
}

template <class T>
class Direct final : public LineTransform<T> {
 public:
  using Complex = std::complex<T>;

  explicit Direct(int64_t length) : length_(length), scale_(T{1} / length) {}

  void Transform(const Complex* in, Complex* out, int64_t stride, bool inverse) override {
    line_.resize(2 * length_);
    Complex* result = line_.data() + length_;
    for (int64_t i = 0; i < length_; ++i) line_[i] = in[i * stride];
    if (inverse) {
      engine_.inv(result, line_.data(), length_);
    } else {
      engine_.fwd(result, line_.data(), length_);
    }
    const T scale = inverse ? scale_ : 1;
    for (int64_t i = 0; i < length_; ++i) out[i * stride] = result[i] * scale;
  }

  void RealForward(const T* samples, Complex* bins) override {
    engine_.fwd(bins, samples, length_);
  }

  void RealInverse(const Complex* bins, T* samples) override {
    engine_.inv(samples, bins, length_);
    for (int64_t i = 0; i < length_; ++i) samples[i] *= scale_;
  }

 private:
  const int64_t length_;
  const T scale_;
  Eigen::FFT<T> engine_ = MakeEngine<T>();
  std::vector<Complex> line_;
};

// Bluestein's algorithm: the transform as a convolution with a chirp, done at a power of two.
template <class T>
class Chirped final : public LineTransform<T> {
 public:
  using Complex = std::complex<T>;

  explicit Chirped(int64_t length)
      : length_(length),
        padded_(std::bit_ceil<uint64_t>(2 * length)),
        chirp_(length),
        filter_(padded_),
        line_(padded_),
        spectrum_(padded_) {
    for (int64_t i = 0; i < length; ++i) {
      const auto turn = static_cast<double>(i * i % (2 * length));
      chirp_[i] = Complex(std::polar(1.0, -std::numbers::pi * turn / length));
      line_[i] = line_[(padded_ - i) % padded_] = std::conj(chirp_[i]) / static_cast<T>(padded_);
    }
    engine_.fwd(filter_.data(), line_.data(), padded_);
  }

  // An inverse transform is the conjugate of the forward transform of the conjugate.
  void Transform(const Complex* in, Complex* out, int64_t stride, bool inverse) override {
    for (int64_t i = 0; i < length_; ++i) {
      line_[i] = inverse ? std::conj(in[i * stride]) : in[i * stride];
    }
    Forward();
    for (int64_t i = 0; i < length_; ++i) {
      out[i * stride] = inverse ? std::conj(line_[i]) / static_cast<T>(length_) : line_[i];
    }
  }

  void RealForward(const T* samples, Complex* bins) override {
    std::copy_n(samples, length_, line_.begin());
    Forward();
    std::copy_n(line_.begin(), length_ / 2 + 1, bins);
    // Real by symmetry; rounding must not give them a phase.
    bins[0].imag(0);
    if (length_ % 2 == 0) bins[length_ / 2].imag(0);
  }

  void RealInverse(const Complex* bins, T* samples) override {
    for (int64_t i = 0; i < length_; ++i) {
      line_[i] = i <= length_ / 2 ? std::conj(bins[i]) : bins[length_ - i];
    }
    Forward();
    for (int64_t i = 0; i < length_; ++i) samples[i] = line_[i].real() / length_;
  }

 private:
  // Transforms the start of line_ in place.
  void Forward() {
    if (length_ == 1) return;
    for (int64_t i = 0; i < length_; ++i) line_[i] *= chirp_[i];
    std::fill(line_.begin() + length_, line_.end(), Complex());
    engine_.fwd(spectrum_.data(), line_.data(), padded_);
    for (int64_t i = 0; i < padded_; ++i) spectrum_[i] *= filter_[i];
    engine_.inv(line_.data(), spectrum_.data(), padded_);
    for (int64_t i = 0; i < length_; ++i) line_[i] *= chirp_[i];
  }

  const int64_t length_;
  const int64_t padded_;
  Eigen::FFT<T> engine_ = MakeEngine<T>();
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
  std::vector<Complex> line_;
  std::vector<Complex> spectrum_;
};

}  // namespace

template <class T>
std::shared_ptr<Fourier<T>> Fourier<T>::Get(const PrepareContext& c, int64_t length) {
  Require(length <= kMaxFftLength, "transform length ", length, " is over the limit of ",
          kMaxFftLength);
  return std::static_pointer_cast<Fourier>(
      c.resources().Share(absl::StrCat("fourier ", kDTypeOf<T>, " ", length),
                          [&] { return std::make_shared<Fourier>(length); }));
}

template <class T>
Fourier<T>::Fourier(int64_t length) : length_(length) {
  idle_.push_back(Borrow());
}

template <class T>
std::unique_ptr<LineTransform<T>> Fourier<T>::Borrow() {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    auto transform = std::move(idle_.back());
    idle_.pop_back();
    return transform;
  }
  if (SuitsEigen(length_)) return std::make_unique<Direct<T>>(length_);
  return std::make_unique<Chirped<T>>(length_);
}

template <class T>
void Fourier<T>::ForEachLine(ThreadPool& pool, int64_t lines,
                             absl::FunctionRef<void(LineTransform<T>&, int64_t)> work) {
  const double cost = 3.0 * length_ * std::bit_width<uint64_t>(length_);
  pool.ParallelFor(lines, cost, [&](int64_t begin, int64_t end) {
    auto transform = Borrow();
    for (int64_t line = begin; line < end; ++line) work(*transform, line);
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(transform));
  });
}

template class Fourier<float>;
template class Fourier<double>;

}  // namespace rillet
