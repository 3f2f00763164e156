#include "ops/train/update_rules.h"

#include <algorithm>
#include <cmath>

#include "base/dispatch.h"
#include "base/error.h"
#include "cpu/elementwise/convert.h"

namespace rillet {
namespace {

template <class T>
using Arrays = std::array<T*, UpdateStep::kMaxVariables>;

template <class T>
void Momentum(const UpdateStep& step, const Arrays<T>& state, const T* g, int64_t count) {
  const T lr = step.lr, momentum = step.momentum;
  T *var = state[0], *accum = state[1];
  // Keras keeps the learning rate, and the sign, inside the accumulator.
  const bool keras = step.rule == UpdateRule::kKerasMomentum;
  const T inner = keras ? -lr : 1, outer = keras ? 1 : -lr;
  for (int64_t i = 0; i < count; ++i) {
    accum[i] = accum[i] * momentum + g[i] * inner;
    var[i] += (step.use_nesterov ? accum[i] * momentum + g[i] * inner : accum[i]) * outer;
  }
}

template <class T>
void Adam(const UpdateStep& step, const Arrays<T>& state, const T* g, int64_t count) {
  const T beta1 = step.beta1, beta2 = step.beta2, epsilon = step.epsilon;
  const T rate = step.lr * std::sqrt(1 - step.beta2_power) / (1 - step.beta1_power);
  const auto [var, m, v, largest_v] = state;
  for (int64_t i = 0; i < count; ++i) {
    m[i] += (g[i] - m[i]) * (1 - beta1);
    if (step.rule == UpdateRule::kAdaMax) {
      v[i] = std::max(beta2 * v[i], std::abs(g[i]));
      var[i] -= rate * (m[i] / (v[i] + epsilon));
      continue;
    }
    v[i] += (g[i] * g[i] - v[i]) * (1 - beta2);
    T spread = v[i];
    if (step.rule == UpdateRule::kAmsgrad) spread = largest_v[i] = std::max(largest_v[i], v[i]);
    const T direction = step.use_nesterov ? g[i] * (1 - beta1) + beta1 * m[i] : m[i];
    var[i] -= direction * rate / (std::sqrt(spread) + epsilon);
  }
}

template <class T>
void RmsProp(const UpdateStep& step, const Arrays<T>& state, const T* g, int64_t count) {
  const T lr = step.lr, rho = step.rho, momentum = step.momentum, epsilon = step.epsilon;
  const bool centred = step.rule == UpdateRule::kCenteredRmsProp;
  T *var = state[0], *mg = state[1], *ms = state[centred ? 2 : 1], *mom = state[centred ? 3 : 2];
  for (int64_t i = 0; i < count; ++i) {
    T spread = ms[i] += (g[i] * g[i] - ms[i]) * (1 - rho);
    if (centred) {
      mg[i] += (g[i] - mg[i]) * (1 - rho);
      spread -= mg[i] * mg[i];
    }
    mom[i] = mom[i] * momentum + g[i] * lr / std::sqrt(spread + epsilon);
    var[i] -= mom[i];
  }
}

template <class T>
void Adagrad(const UpdateStep& step, const Arrays<T>& state, const T* g, int64_t count) {
  const T lr = step.lr, epsilon = step.epsilon;
  T *var = state[0], *accum = state[1];
  for (int64_t i = 0; i < count; ++i) {
    if (step.update_slots) accum[i] += g[i] * g[i];
    var[i] -= g[i] * lr / (std::sqrt(accum[i]) + epsilon);
  }
}

template <class T>
void Adadelta(const UpdateStep& step, const Arrays<T>& state, const T* g, int64_t count) {
  const T lr = step.lr, rho = step.rho, epsilon = step.epsilon;
  T *var = state[0], *accum = state[1], *accum_update = state[2];
  for (int64_t i = 0; i < count; ++i) {
    accum[i] = accum[i] * rho + g[i] * g[i] * (1 - rho);
    const T update = std::sqrt(accum_update[i] + epsilon) / std::sqrt(accum[i] + epsilon) * g[i];
    var[i] -= update * lr;
    accum_update[i] = accum_update[i] * rho + update * update * (1 - rho);
  }
}

template <class T>
void Ftrl(const UpdateStep& step, const Arrays<T>& state, const T* g, int64_t count) {
  // multiply_linear_by_lr scales `linear`, and both sides of its equation, by the learning rate.
  const T scale = step.multiply_linear_by_lr ? step.lr : 1;
  const T divisor = step.multiply_linear_by_lr ? 1 : step.lr;
  const T l1 = step.l1 * scale, l2 = step.l2 * scale, shrinkage = step.l2_shrinkage;
  const T exponent = -step.lr_power;
  const auto power = [&](T x) { return exponent == 0.5 ? std::sqrt(x) : std::pow(x, exponent); };
  T *var = state[0], *accum = state[1], *linear = state[2];
  for (int64_t i = 0; i < count; ++i) {
    const T before = power(accum[i]);
    const T after = power(accum[i] += g[i] * g[i]);
    linear[i] += (g[i] + 2 * shrinkage * var[i]) * scale - (after - before) / divisor * var[i];
    const T pull = std::copysign(l1, linear[i]) - linear[i];
    var[i] = std::abs(linear[i]) > l1 ? pull / (after / divisor + 2 * l2) : 0;
  }
}

template <class T>
void Update(const UpdateStep& step, const Arrays<T>& state, const T* g, int64_t count) {
  using enum UpdateRule;
  switch (step.rule) {
    case kGradientDescent:
      for (int64_t i = 0; i < count; ++i) state[0][i] -= g[i] * static_cast<T>(step.lr);
      return;
    case kMomentum:
    case kKerasMomentum:
      return Momentum(step, state, g, count);
    case kAdam:
    case kAmsgrad:
    case kAdaMax:
      return Adam(step, state, g, count);
    case kRmsProp:
    case kCenteredRmsProp:
      return RmsProp(step, state, g, count);
    case kAdagrad:
      return Adagrad(step, state, g, count);
    case kAdadelta:
      return Adadelta(step, state, g, count);
    case kFtrl:
      return Ftrl(step, state, g, count);
  }
}

// 16-bit floats are updated as float32, a chunk at a time.
void UpdateHalves(const UpdateStep& step, DType dtype, const UpdateStep::State& state,
                  int64_t first, const std::byte* gradient, int64_t count) {
  constexpr int64_t kChunk = 256, kSize = 2;
  const cpu::ConvertKernel widen = cpu::GetConvertKernel(dtype, DType::kFloat32);
  const cpu::ConvertKernel narrow = cpu::GetConvertKernel(DType::kFloat32, dtype);
  const auto used = std::ranges::find(state, nullptr) - state.begin();
  float wide[UpdateStep::kMaxVariables][kChunk];
  float g[kChunk];
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t size = std::min(kChunk, count - done), at = (first + done) * kSize;
    widen(gradient + done * kSize, g, size);
    for (int i = 0; i < used; ++i) widen(state[i] + at, wide[i], size);
    Update<float>(step, {wide[0], wide[1], wide[2], wide[3]}, g, size);
    for (int i = 0; i < used; ++i) narrow(wide[i], state[i] + at, size);
  }
}

}  // namespace

double UpdateStep::* UpdateStep::Number(std::string_view name) {
  using S = UpdateStep;
  static constexpr std::pair<std::string_view, double S::*> kNumbers[] = {
      {"alpha", &S::lr},
      {"lr", &S::lr},
      {"momentum", &S::momentum},
      {"rho", &S::rho},
      {"epsilon", &S::epsilon},
      {"beta1", &S::beta1},
      {"beta2", &S::beta2},
      {"beta1_power", &S::beta1_power},
      {"beta2_power", &S::beta2_power},
      {"l1", &S::l1},
      {"l2", &S::l2},
      {"l2_shrinkage", &S::l2_shrinkage},
      {"lr_power", &S::lr_power}};
  for (const auto& [known, member] : kNumbers) {
    if (known == name) return member;
  }
  return nullptr;
}

void UpdateStep::Check() const {
  if (rule != UpdateRule::kFtrl) return;
  Require(lr > 0 || (multiply_linear_by_lr && lr == 0), "lr must be positive, but is ", lr);
  Require(l1 >= 0 && l2 >= 0 && l2_shrinkage >= 0,
          "l1, l2 and l2_shrinkage must not be negative, but are ", l1, ", ", l2, " and ",
          l2_shrinkage);
  Require(lr_power <= 0, "lr_power must not be positive, but is ", lr_power);
}

void UpdateStep::Apply(DType dtype, const State& state, int64_t first, const std::byte* gradient,
                       int64_t count) const {
  if (DTypeSize(dtype) == 2) return UpdateHalves(*this, dtype, state, first, gradient, count);
  Dispatch<FloatTypes>(dtype, [&]<class T>() {
    Arrays<T> arrays{};
    for (int i = 0; i < kMaxVariables && state[i] != nullptr; ++i) {
      arrays[i] = reinterpret_cast<T*>(state[i]) + first;
    }
    Update(*this, arrays, reinterpret_cast<const T*>(gradient), count);
  });
}

}  // namespace rillet
