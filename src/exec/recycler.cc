#include "exec/recycler.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <mutex>
#include <new>
#include <utility>

#include "absl/base/config.h"
#include "absl/base/no_destructor.h"
#include "base/spin_lock.h"
#include "memory/system_allocator.h"
#include "tensor/idle_memory.h"

namespace rillet {
namespace {

using Clock = Expiry::Clock;

constexpr size_t kMaxIdleBytes = size_t{256} << 20;

// Rounds large blocks up to powers of two, which costs only address space, and keeps the idle ones
// of each size in a list with the newest first.
class Bins final : public Allocator {
 public:
  // Never destroyed, because tensors may be freed while the process exits.
  static Bins& Get() {
    static absl::NoDestructor<Bins> bins;
    made = true;
    return *bins;
  }

  void* Allocate(size_t bytes, size_t alignment) override {
    if (bytes == 0 || bytes > SIZE_MAX / 2 || alignment > SIZE_MAX / 4) return nullptr;
    const bool kept =
        bytes > Expiry::kSmallBytes && bytes <= kMaxIdleBytes && alignment <= sizeof(Header);
    const size_t capacity = kept ? std::bit_ceil(bytes) : 0;
    if (Header* idle = kept ? Take(capacity) : nullptr) return idle + 1;
    const size_t margin = std::max(alignment, sizeof(Header));
    const size_t size = margin + std::max(bytes, capacity);
    void* base = nullptr;
    const auto allocate = [&] {
      base = system_.Allocate(size, margin);
      return base != nullptr;
    };
    if (!allocate() && !IdleMemory::MakeRoom(CpuAllocator(), size, allocate)) return nullptr;
    return new (static_cast<char*>(base) + margin - sizeof(Header)) Header{base, capacity} + 1;
  }

  void Deallocate(void* pointer) override {
    if (pointer == nullptr) return;
    Header* header = static_cast<Header*>(pointer) - 1;
    if (header->capacity == 0 || !Keep(*header)) system_.Deallocate(header->base);
  }

  void AddUser() {
    const std::scoped_lock lock(lock_);
    ++users_;
  }
  void RemoveUser() {
    if (const std::scoped_lock lock(lock_); --users_ > 0) return;
    FreeExpired(Clock::time_point::max());
  }

  int64_t FreeExpired(Clock::time_point now) {
    int64_t freed = 0;
    for (Header*& bin : bins_) {
      for (Header* header = CutExpired(bin, now); header != nullptr;) {
        const Header expired = *header;
        system_.Shrink(header + 1, expired.capacity, 0);
        system_.Deallocate(expired.base);
        freed += static_cast<int64_t>(expired.capacity);
        header = expired.next;
      }
    }
    return freed;
  }

  static inline std::atomic<bool> made = false;

 private:
  // Lies just before each block.
  struct alignas(kDefaultAlignment) Header {
    void* base = nullptr;
    // 0 for a block that is not kept.
    size_t capacity = 0;
    Header* next = nullptr;
    Clock::time_point expiry;
  };

  Header* Take(size_t capacity) {
    const std::scoped_lock lock(lock_);
    Header*& bin = bins_[std::countr_zero(capacity)];
    if (bin == nullptr) return nullptr;
    idle_bytes_ -= capacity;
    return std::exchange(bin, bin->next);
  }

  bool Keep(Header& header) {
    header.expiry = Clock::now() + Expiry::kPatience;
    const std::scoped_lock lock(lock_);
    if (users_ == 0 || idle_bytes_ + header.capacity > kMaxIdleBytes) return false;
    idle_bytes_ += header.capacity;
    header.next = std::exchange(bins_[std::countr_zero(header.capacity)], &header);
    Expiry::Note(header.expiry);
    return true;
  }

  Header* CutExpired(Header*& bin, Clock::time_point now) {
    const std::scoped_lock lock(lock_);
    Header** rest = &bin;
    for (; *rest != nullptr && (*rest)->expiry > now; rest = &(*rest)->next)
      Expiry::Note((*rest)->expiry);
    for (const Header* header = *rest; header != nullptr; header = header->next)
      idle_bytes_ -= header->capacity;
    return std::exchange(*rest, nullptr);
  }

  SystemAllocator system_;
  SpinLock lock_;
  std::array<Header*, std::bit_width(kMaxIdleBytes)> bins_{};
  size_t idle_bytes_ = 0;
  int users_ = 0;
  const IdleMemory idle_memory_{IdleMemory::Kind::kWorkspaces, {&CpuAllocator()}, [this] {
                                  return FreeExpired(Clock::time_point::max()) > 0;
                                }};
};

bool IsPlainMalloc([[maybe_unused]] Allocator& source) {
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  return false;
#else
  return dynamic_cast<SystemAllocator*>(&source) != nullptr;
#endif
}

}  // namespace

Recycler::Recycler(Allocator& source)
    : recycles_(IsPlainMalloc(source)), allocator_(recycles_ ? Bins::Get() : source) {
  if (recycles_) Bins::Get().AddUser();
}

Recycler::~Recycler() {
  if (recycles_) Bins::Get().RemoveUser();
}

int64_t Recycler::FreeExpired(Clock::time_point now) noexcept {
  return Bins::made ? Bins::Get().FreeExpired(now) : 0;
}

}  // namespace rillet
