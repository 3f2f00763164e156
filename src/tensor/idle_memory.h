// Memory that is held only to make later runs quicker. It yields before an allocation fails.
#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "absl/functional/function_ref.h"
#include "rillet/memory/allocator.h"

namespace rillet {

// Offers its owner's idle memory for as long as it lives, so it is the owner's last member. Neither
// make nor destroy one under a lock that `give_up` takes.
class IdleMemory {
 public:
  // In the order in which they yield, which is that of the cost of making them again.
  enum class Kind { kWorkspaces, kPlans, kRequests };
  // Those of a device's own memory and of its host's, which may be one.
  using Allocators = std::array<const Allocator*, 2>;

  // `give_up` frees some of the memory, and says whether there was any. It is called on any thread.
  IdleMemory(Kind kind, const Allocators& allocators, std::function<bool()> give_up);
  IdleMemory(const IdleMemory&) = delete;
  IdleMemory& operator=(const IdleMemory&) = delete;
  ~IdleMemory();

  // For when `allocator` has refused `bytes`: frees its idle memory bit by bit until `attempt`
  // succeeds, and says whether it did. Hold no lock that freeing a tensor takes.
  static bool MakeRoom(const Allocator& allocator, size_t bytes, absl::FunctionRef<bool()> attempt);

 private:
  static bool GiveUpSome(const Allocator& allocator, Kind last);

  const Kind kind_;
  const Allocators allocators_;
  const std::function<bool()> give_up_;
  // In the process's list, which has the newest first.
  IdleMemory* previous_ = nullptr;
  IdleMemory* next_ = nullptr;
};

}  // namespace rillet
