// Inside Rillet, failures travel as Error exceptions. Every public entry point turns them into
// values with Guard().
#pragma once

#include <string>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "rillet/status.h"

namespace rillet {

[[noreturn]] void Throw(Code code, std::string message);

// The message is the parts joined: text, numbers, shapes and dtypes.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Code code, const Parts&... parts) {
  Throw(code, absl::StrCat(parts...));
}

// Fails with INVALID_ARGUMENT unless `holds`.
template <class... Parts>
[[gnu::always_inline]] inline void Require(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]] {
    // Decaying literals lets all messages with the same kinds of part share one instantiation.
    Fail<std::decay_t<const Parts>...>(Code::kInvalidArgument, parts...);
  }
}

// The exception being handled, as a Status. Call it only inside a catch block.
Status CurrentStatus() noexcept;

// Throws the exception being handled again, as an Error whose message starts with `context`.
[[noreturn]] void RethrowWithContext(std::string_view context);

// Calls `action`, and returns its value as a Result, or a Status if it has none.
template <class Action>
auto Guard(Action&& action) noexcept {
  using Value = std::invoke_result_t<Action>;
  using Outcome = std::conditional_t<std::is_void_v<Value>, Status, Result<Value>>;
  try {
    if constexpr (std::is_void_v<Value>) {
      action();
      return Outcome();
    } else {
      return Outcome(action());
    }
  } catch (...) {
    return Outcome(CurrentStatus());
  }
}

}  // namespace rillet
