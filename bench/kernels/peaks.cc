#include "bench/kernels/peaks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/kernels/peaks.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Both leave a result, so that the work has to be done.
double MultiplyAdd() {
  constexpr int kChains = 12, kSteps = 200'000;
  const hn::ScalableTag<float> d;
  volatile float seed = 0.5F;
  const auto factor = hn::Set(d, seed);
  hn::Vec<decltype(d)> sums[kChains];
#pragma GCC unroll 12
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(d, static_cast<float>(i));
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
#pragma GCC unroll 12
  for (int i = 1; i < kChains; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  seed = hn::GetLane(sums[0]);
  return 2.0 * kChains * kSteps * static_cast<double>(hn::Lanes(d));
}

double Read(const float* floats, size_t count) {
  const hn::ScalableTag<float> d;
  auto sum = hn::Zero(d);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) sum = hn::Or(sum, hn::Load(d, floats + i));
  [[maybe_unused]] const volatile float result = hn::GetLane(sum);
  return static_cast<double>(count * sizeof(float));
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(MultiplyAdd);
HWY_EXPORT(Read);

double MultiplyInRegisters() { return HWY_DYNAMIC_DISPATCH(MultiplyAdd)(); }
double ReadMemory(const float* floats, size_t count) {
  return HWY_DYNAMIC_DISPATCH(Read)(floats, count);
}

}  // namespace rillet::cpu
#endif
