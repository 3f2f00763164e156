#include "tensor/variable.h"

#include "base/error.h"

namespace rillet {

Tensor Variable::Read() const {
  const std::scoped_lock lock(mutex_);
  RequireInitialized();
  return value_;
}

std::pair<Tensor, uint64_t> Variable::Snapshot() const {
  const std::scoped_lock lock(mutex_);
  return {value_, version()};
}

void Variable::Assign(Tensor value) {
  const std::scoped_lock lock(mutex_);
  std::swap(value_, value);
  ++version_;
}

void Variable::Update(absl::FunctionRef<void(Tensor&)> change) {
  const std::scoped_lock lock(mutex_);
  RequireInitialized();
  if (!value_.unique()) value_ = value_.Clone();
  ++version_;
  change(value_);
}

void Variable::RequireInitialized() const {
  if (!value_.valid()) Fail(Code::kFailedPrecondition, "variable '", name_, "' is not initialized");
}

}  // namespace rillet
