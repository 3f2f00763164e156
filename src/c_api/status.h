// Keeps exceptions from crossing the C ABI.
#pragma once

#include <memory>
#include <type_traits>

#include "base/error.h"
#include "tensorflow/c/tf_status.h"

struct TSL_Status {
  rillet::Status value;
};

namespace rillet::c_api {

// Calls `action` and reports how it ended in `status`, which may be null. After a failure the
// result is zero or null.
template <class Action>
auto Report(TF_Status* status, Action&& action) noexcept {
  if (status != nullptr && !status->value.ok()) status->value = Status();
  try {
    return action();
  } catch (...) {
    if (status != nullptr) status->value = CurrentStatus();
    return std::invoke_result_t<Action>();
  }
}

// Null when memory has run out.
template <class Handle>
Handle* New() noexcept {
  return Report(nullptr, [] { return std::make_unique<Handle>().release(); });
}

template <class Handle>
Handle& NotNull(Handle* handle, const char* name) {
  if (handle == nullptr) Fail(Code::kInvalidArgument, name, " is NULL");
  return *handle;
}

}  // namespace rillet::c_api
