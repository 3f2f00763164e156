// Repeating each input channel once for each of its filters leaves a plain depthwise convolution.
#include <algorithm>

#include "base/shape_rules.h"
#include "cpu/conv/kernels.h"

namespace rillet::cpu {
namespace {

// kCopies is 0 for any number. With a fixed one, the compiler makes vector shuffles of it.
template <int kCopies>
void Repeat(const float* __restrict from, int64_t count, int64_t copies, float* __restrict to) {
  if (kCopies != 0) copies = kCopies;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t copy = 0; copy < copies; ++copy) to[i * copies + copy] = from[i];
  }
}

class Multiplied final : public Contraction {
 public:
  Multiplied(const Convolution& c, std::unique_ptr<Contraction> plain)
      : Contraction(plain->packing()),
        plain_(std::move(plain)),
        inputs_(c.window.input_pixels() * c.in_channels),
        copies_(c.out_channels / c.in_channels),
        repeated_bytes_(RoundUp(MultiplyDims(inputs_, copies_ * sizeof(float)), 64)) {}

  std::string implementation() const override { return "multiplied"; }
  size_t scratch_bytes() const override { return repeated_bytes_ + plain_->scratch_bytes(); }

  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    const auto repeat = copies_ == 2 ? Repeat<2> : copies_ == 4 ? Repeat<4> : Repeat<0>;
    pool.ParallelFor(inputs_, 0.5 * static_cast<double>(copies_), [&](int64_t begin, int64_t end) {
      repeat(static_cast<const float*>(operands.input) + begin, end - begin, copies_,
             static_cast<float*>(scratch) + begin * copies_);
    });
    Operands repeated = operands;
    repeated.input = scratch;
    plain_->Run(pool, repeated, static_cast<std::byte*>(scratch) + repeated_bytes_);
  }

 private:
  const std::unique_ptr<Contraction> plain_;
  const int64_t inputs_, copies_, repeated_bytes_;
};

}  // namespace

std::unique_ptr<Contraction> MultipliedDepthwise(const ThreadPool& pool, const Convolution& c) {
  if (c.groups == 1 || c.groups != c.in_channels || c.out_channels <= c.groups) return nullptr;
  Convolution repeated = c;
  repeated.groups = repeated.in_channels = c.out_channels;
  auto plain = DepthwiseConvolution(pool, repeated);
  return plain ? std::make_unique<Multiplied>(c, std::move(plain)) : nullptr;
}

}  // namespace rillet::cpu
