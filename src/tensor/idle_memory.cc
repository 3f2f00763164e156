#include "tensor/idle_memory.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "base/fork.h"

namespace rillet {
namespace {

// Guards the list. It is held while an owner gives memory up, so that the owner cannot go, and
// what is freed then may hold an entry of its own.
std::recursive_mutex mutex;
IdleMemory* first = nullptr;

}  // namespace

IdleMemory::IdleMemory(Kind kind, const Allocators& allocators, std::function<bool()> give_up)
    : kind_(kind), allocators_(allocators), give_up_(std::move(give_up)) {
  const ForkGuard fork_guard;
  const std::scoped_lock lock(mutex);
  next_ = std::exchange(first, this);
  if (next_ != nullptr) next_->previous_ = this;
}

IdleMemory::~IdleMemory() {
  const ForkGuard fork_guard;
  const std::scoped_lock lock(mutex);
  (previous_ != nullptr ? previous_->next_ : first) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

bool IdleMemory::MakeRoom(const Allocator& allocator, size_t bytes,
                          absl::FunctionRef<bool()> attempt) {
  const std::optional<AllocatorStats> stats = allocator.Stats();
  if (stats && bytes > stats->limit) return false;
  // Plain malloc serves every model, and one absurd request must not cost them all their plans.
  const Kind last = stats ? Kind::kRequests : Kind::kWorkspaces;
  const ForkGuard fork_guard;
  const std::scoped_lock lock(mutex);
  // Another thread may have made room while this one waited.
  while (!attempt()) {
    if (!GiveUpSome(allocator, last)) return false;
  }
  return true;
}

bool IdleMemory::GiveUpSome(const Allocator& allocator, Kind last) {
  for (const Kind kind : {Kind::kWorkspaces, Kind::kPlans, Kind::kRequests}) {
    for (const IdleMemory* idle = first; kind <= last && idle != nullptr; idle = idle->next_) {
      if (idle->kind_ == kind && std::ranges::count(idle->allocators_, &allocator) > 0 &&
          idle->give_up_())
        return true;
    }
  }
  return false;
}

}  // namespace rillet
