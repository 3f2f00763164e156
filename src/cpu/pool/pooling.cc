#include "cpu/pool/pooling.h"

#include <algorithm>
#include <limits>

#include "base/dispatch.h"
#include "cpu/pool/row_pooling.h"

namespace rillet::cpu {
namespace {

template <class T, Pooling::Kind kKind>
class PlainPooler final : public Pooler {
 public:
  explicit PlainPooler(const Pooling& pooling)
      : window_(pooling.window), channels_(pooling.channels) {}

  std::string implementation() const override { return "plain"; }

  void Run(ThreadPool& pool, const void* input, void* output, void*) const override {
    pool.ParallelFor(
        window_.output_pixels(), window_.live_taps() * channels_, [&](int64_t begin, int64_t end) {
          for (int64_t pixel = begin; pixel < end; ++pixel) {
            Pixel(pixel, static_cast<const T*>(input), static_cast<T*>(output) + pixel * channels_);
          }
        });
  }

 private:
  void Pixel(int64_t pixel, const T* input, T* to) const {
    constexpr bool kMax = kKind == Pooling::Kind::kMax;
    std::fill_n(to, channels_, kMax ? std::numeric_limits<T>::lowest() : T());
    int64_t count = 0;
    window_.ForEachTap(pixel, [&](int64_t source, int64_t) {
      const T* from = input + source * channels_;
      for (int64_t i = 0; i < channels_; ++i) {
        to[i] = kMax ? std::max(to[i], from[i]) : to[i] + from[i];
      }
      ++count;
    });
    if constexpr (!kMax) {
      for (int64_t i = 0; i < channels_; ++i) to[i] /= static_cast<T>(count);
    }
  }

  Window window_;
  int64_t channels_;
};

template <class List, Pooling::Kind kKind>
std::unique_ptr<Pooler> MakePlain(DType dtype, const Pooling& pooling) {
  return Dispatch<List>(dtype, [&]<class T>() -> std::unique_ptr<Pooler> {
    return std::make_unique<PlainPooler<T, kKind>>(pooling);
  });
}

}  // namespace

std::unique_ptr<Pooler> MakePooler(const ThreadPool& pool, DType dtype, const Pooling& pooling) {
  if (dtype == DType::kFloat32) {
    if (auto fast = RowPooler(pool, pooling)) return fast;
  }
  return pooling.kind == Pooling::Kind::kMax
             ? MakePlain<RealTypes, Pooling::Kind::kMax>(dtype, pooling)
             : MakePlain<FloatTypes, Pooling::Kind::kAverage>(dtype, pooling);
}

}  // namespace rillet::cpu
