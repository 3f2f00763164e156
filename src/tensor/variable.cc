#include "tensor/variable.h"

#include "base/error.h"
#include "tensor/resource_cycles.h"
#include "tensor/stored_weights.h"

namespace rillet {

Tensor Variable::Read() const {
  const std::scoped_lock lock(mutex_);
  RequireInitialized();
  return Unseal(value_);
}

std::pair<Tensor, uint64_t> Variable::Snapshot() const {
  const std::scoped_lock lock(mutex_);
  return {value_, version()};
}

void Variable::Assign(Tensor value) {
  RequireNoResources(value);
  value = Seal(std::move(value));
  const std::scoped_lock lock(mutex_);
  std::swap(value_, value);
  ++version_;
}

void Variable::Update(absl::FunctionRef<void(Tensor&)> change) {
  const std::scoped_lock lock(mutex_);
  RequireInitialized();
  value_ = Unseal(value_);
  if (!value_.unique()) value_ = value_.Clone();
  ++version_;
  change(value_);
  value_ = Seal(value_);
}

void Variable::RequireInitialized() const {
  if (!value_.valid()) Fail(Code::kFailedPrecondition, "variable '", name_, "' is not initialized");
}

}  // namespace rillet
