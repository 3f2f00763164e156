// Spectrograms and mel-frequency cepstral coefficients, computed in float64 as TensorFlow does.
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/audio/fourier.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

using std::numbers::pi;

Kernel PrepareSpectrogram(PrepareContext& c) {
  RequireRank(c.shape(0), 2, "the input");
  const int64_t samples = c.shape(0)[0];
  const int64_t channels = c.shape(0)[1];
  const int64_t width = c.attr("window_size").AsInt();
  const int64_t stride = c.attr("stride").AsInt();
  Require(width >= 2 && width <= kMaxFftLength, "window_size must be from 2 to ", kMaxFftLength,
          ", but is ", width);
  Require(stride >= 1, "stride must be positive, but is ", stride);
  const int64_t length = std::bit_ceil<uint64_t>(width);
  const int64_t bins = length / 2 + 1;
  const int64_t frames = samples < 0       ? kUnknownDim
                         : samples < width ? 0
                                           : 1 + (samples - width) / stride;
  c.SetShape(0, {channels, frames, bins});
  if (c.shapes_only() || frames == 0 || channels == 0) return {};

  std::vector<double> hann(width);
  for (int64_t i = 0; i < width; ++i) hann[i] = 0.5 - 0.5 * std::cos(2 * pi * i / width);
  return [=, hann = std::move(hann), fourier = Fourier<double>::Get(c, length),
          squared = c.attr("magnitude_squared").AsBool()](RunContext& r) {
    fourier->ForEachLine(
        r.pool(), channels * frames, [&](LineTransform<double>& fft, int64_t line) {
          const float* in = r.in<float>(0) + line % frames * stride * channels + line / frames;
          fft.spare_samples.assign(length, 0);
          fft.spare_bins.resize(bins);
          for (int64_t i = 0; i < width; ++i) fft.spare_samples[i] = in[i * channels] * hann[i];
          fft.RealForward(fft.spare_samples.data(), fft.spare_bins.data());
          float* out = r.out<float>(0) + line * bins;
          for (const Complex128& bin : fft.spare_bins) {
            const auto power =
                static_cast<float>(bin.real() * bin.real() + bin.imag() * bin.imag());
            *out++ = squared ? power : std::sqrt(power);
          }
        });
  };
}

double Mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

// Triangular filters, evenly spaced in mels. A bin lies between two peaks, and is shared by them.
class Mfcc {
 public:
  explicit Mfcc(const PrepareContext& c)
      : low_(c.attr("lower_frequency_limit").AsFloat()),
        high_(c.attr("upper_frequency_limit").AsFloat()),
        filters_(c.attr("filterbank_channel_count").AsInt()),
        coefficients_(c.attr("dct_coefficient_count").AsInt()),
        bins_(c.shape(0)[2]) {
    Require(low_ >= 0 && high_ > low_, "the frequency limits must rise from 0 or more, but are ",
            low_, " and ", high_);
    Require(filters_ <= kMaxFilters, "filterbank_channel_count ", filters_,
            " is over the limit of ", kMaxFilters);
    Require(coefficients_ >= 1 && coefficients_ <= filters_,
            "dct_coefficient_count must be from 1 to filterbank_channel_count, ", filters_,
            ", but is ", coefficients_);
    Require(bins_ >= 2 || bins_ < 0, "the spectrogram needs 2 or more bins, but has ", bins_);
    if (c.shapes_only()) return;
    cosines_.resize(coefficients_ * filters_);
    for (int64_t i = 0; i < std::ssize(cosines_); ++i) {
      const int64_t coefficient = i / filters_;
      cosines_[i] =
          std::sqrt(2.0 / filters_) * std::cos(pi / filters_ * coefficient * (i % filters_ + 0.5));
    }
  }

  int64_t coefficients() const { return coefficients_; }
  size_t scratch_bytes() const { return (bins_ + filters_ + 2) * sizeof(double); }

  void operator()(RunContext& r) const {
    const int32_t rate = *r.in<int32_t>(1);
    Require(rate > 0, "sample_rate must be positive, but is ", rate);
    const double bin_width = 0.5 * rate / (bins_ - 1);
    // TensorFlow gives zeros when the filters reach past the last bin.
    if (high_ / bin_width >= bins_) return ZeroElements(r.output(0), 0, r.output(0).size());
    const auto first = static_cast<int64_t>(1.5 + low_ / bin_width);
    const auto last = static_cast<int64_t>(high_ / bin_width);

    // Each bin's place among the peaks, which stand at 1 to filters_.
    auto* places = r.scratch<double>();
    const double spacing = (Mel(high_) - Mel(low_)) / (filters_ + 1);
    for (int64_t bin = first; bin <= last; ++bin) {
      const double place = (Mel(bin * bin_width) - Mel(low_)) / spacing;
      places[bin] = place > 0 ? std::min<double>(place, filters_ + 1) : 0;
    }
    double* energies = places + bins_;
    for (int64_t frame = 0; frame < r.input(0).size() / bins_; ++frame) {
      const float* powers = r.in<float>(0) + frame * bins_;
      std::fill_n(energies, filters_ + 2, 0);
      for (int64_t bin = first; bin <= last; ++bin) {
        const int64_t below = std::min(static_cast<int64_t>(places[bin]), filters_);
        const double magnitude = std::sqrt(static_cast<double>(powers[bin]));
        const double above_share = magnitude * (places[bin] - below);
        energies[below] += magnitude - above_share;
        energies[below + 1] += above_share;
      }
      Cepstrum(energies + 1, r.out<float>(0) + frame * coefficients_);
    }
  }

 private:
  static constexpr int64_t kMaxFilters = 4096;

  void Cepstrum(double* energies, float* out) const {
    for (int64_t i = 0; i < filters_; ++i) energies[i] = std::log(std::max(energies[i], 1e-12));
    for (int64_t k = 0; k < coefficients_; ++k) {
      double sum = 0;
      for (int64_t i = 0; i < filters_; ++i) sum += cosines_[k * filters_ + i] * energies[i];
      out[k] = static_cast<float>(sum);
    }
  }

  double low_;
  double high_;
  int64_t filters_;
  int64_t coefficients_;
  int64_t bins_;
  std::vector<double> cosines_;
};

Kernel PrepareMfcc(PrepareContext& c) {
  RequireRank(c.shape(0), 3, "the spectrogram");
  RequireRank(c.shape(1), 0, "sample_rate");
  Mfcc mfcc(c);
  c.SetShape(0, {c.shape(0)[0], c.shape(0)[1], mfcc.coefficients()});
  if (c.shapes_only() || c.shape(0).elements() == 0) return {};
  c.ReserveScratch(mfcc.scratch_bytes());
  return mfcc;
}

const OpRegistration kOps = {
    {"AudioSpectrogram", "input: float32 -> spectrogram: float32",
     "window_size: int; stride: int; magnitude_squared: bool = false", PrepareSpectrogram,
     kPartialShapes},
    {"Mfcc", "spectrogram: float32, sample_rate: int32 -> output: float32",
     "upper_frequency_limit: float = 4000; lower_frequency_limit: float = 20; "
     "filterbank_channel_count: int = 40; dct_coefficient_count: int = 13",
     PrepareMfcc, kPartialShapes},
};

}  // namespace
}  // namespace rillet
