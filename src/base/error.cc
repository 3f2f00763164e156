#include "base/error.h"

#include <array>
#include <new>
#include <stdexcept>

namespace rillet {

std::string_view CodeName(Code code) {
  static constexpr std::array kNames = {"OK",
                                        "CANCELLED",
                                        "UNKNOWN",
                                        "INVALID_ARGUMENT",
                                        "DEADLINE_EXCEEDED",
                                        "NOT_FOUND",
                                        "ALREADY_EXISTS",
                                        "PERMISSION_DENIED",
                                        "RESOURCE_EXHAUSTED",
                                        "FAILED_PRECONDITION",
                                        "ABORTED",
                                        "OUT_OF_RANGE",
                                        "UNIMPLEMENTED",
                                        "INTERNAL",
                                        "UNAVAILABLE",
                                        "DATA_LOSS"};
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : "UNKNOWN";
}

void Throw(Code code, std::string message) { throw Error(Status(code, std::move(message))); }

Status CurrentStatus() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      return error.status();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::length_error&) {
      throw;
    } catch (const std::exception& error) {
      return {Code::kInternal, error.what()};
    } catch (...) {
      return {Code::kUnknown, "unknown error"};
    }
  } catch (...) {
    // Short enough for std::string to hold without allocating.
    return {Code::kResourceExhausted, "out of memory"};
  }
}

void RethrowWithContext(std::string_view context) {
  const Status status = CurrentStatus();
  Fail(status.code(), context, ": ", status.message());
}

}  // namespace rillet
