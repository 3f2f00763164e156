#pragma once

#include <cstdint>

#include "exec/expiry.h"
#include "rillet/memory/allocator.h"

namespace rillet {

// Where steps get outputs that are not in an arena. malloc gives large blocks back to the system
// almost at once, so a loop whose values grow would spend most of its time faulting them in again.
// While a Recycler exists, the process keeps such blocks until they expire.
class Recycler {
 public:
  explicit Recycler(Allocator& source);
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler();

  // `source` itself, unless that is plain malloc: an arena recycles already, and a limit or a
  // checker must see each block at its own size. Blocks may outlive this object.
  Allocator& allocator() const { return allocator_; }

  // Returns the number of bytes that it freed.
  static int64_t FreeExpired(Expiry::Clock::time_point now) noexcept;

 private:
  const bool recycles_;
  Allocator& allocator_;
};

}  // namespace rillet
