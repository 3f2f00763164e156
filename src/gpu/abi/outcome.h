// Turns what a backend returns into errors and owners.
#pragma once

#include <memory>

#include "base/error.h"
#include "gpu/abi/backend.h"

namespace rillet::gpu {

// `action` completes "cannot ...".
inline void Check(const Outcome& outcome, const char* action) {
  if (outcome.ok()) [[likely]]
    return;
  const Code code = outcome.code == Outcome::Code::kOutOfMemory   ? Code::kResourceExhausted
                    : outcome.code == Outcome::Code::kUnavailable ? Code::kUnavailable
                                                                  : Code::kInternal;
  Fail(code, "cannot ", action, ": ", outcome.message);
}

inline std::unique_ptr<Stream> NewStream(Card& card) {
  Stream* stream = nullptr;
  Check(card.NewStream(&stream), "make a GPU stream");
  return std::unique_ptr<Stream>(stream);
}

}  // namespace rillet::gpu
