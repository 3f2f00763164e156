#include "tensor/reservation.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "base/error.h"
#include "base/spin_lock.h"
#include "tensor/default_allocator.h"
#include "tensor/idle_memory.h"

namespace rillet {

class Reservation::Share {
 public:
  Share(Allocator& allocator, Quota& quota)
      : allocator(allocator), quota_(quota), anchor_(DType::kUInt8, {}, allocator) {}
  ~Share() { quota_.Release(bytes); }

  void Add(int64_t more) {
    if (more < 0) quota_.Release(-more);
    const auto reserve = [&] { return quota_.Reserve(more); };
    if (more > 0 && !reserve() && !IdleMemory::MakeRoom(allocator, more, reserve)) {
      Fail(Code::kResourceExhausted, "cannot hold more strings, entries or working memory: ",
           allocator.ExhaustionReport(more));
    }
    bytes += more;
  }

  Allocator& allocator;
  // The tasks of one step may add to it at once.
  std::atomic<int64_t> bytes = 0;

 private:
  Quota& quota_;
  // An allocator lasts for as long as one of its blocks does.
  Tensor anchor_;
};

Reservation::Reservation() {
  if (AnyMemoryLimit()) *this = Reservation(DefaultAllocator());
}

Reservation::Reservation(Allocator& allocator) {
  if (auto* quota = dynamic_cast<Quota*>(&allocator)) {
    share_ = std::make_unique<Share>(allocator, *quota);
  }
}

Reservation::Reservation(const Reservation& other) {
  if (!other.limited()) return;
  *this = Reservation(other.share_->allocator);
  Resize(other.share_->bytes);
}

Reservation::Reservation(Reservation&& other) noexcept = default;
Reservation& Reservation::operator=(Reservation&& other) noexcept = default;
Reservation::~Reservation() = default;

void Reservation::Resize(int64_t bytes) {
  if (limited()) share_->Add(std::max<int64_t>(bytes, 0) - share_->bytes);
}

void Reservation::Add(int64_t bytes) {
  if (limited()) share_->Add(std::max<int64_t>(bytes, -share_->bytes));
}

namespace {

// The buffers of strings that limited allocators hold, by address, so that a view finds its own.
class TextBuffers {
 public:
  struct Buffer {
    std::span<const std::string> strings;
    Reservation characters;
  };

  static TextBuffers& Get() {
    static absl::NoDestructor<TextBuffers> buffers;
    return *buffers;
  }

  // Null if the view is of none. The view keeps the buffer alive.
  Buffer* Find(const Tensor& view) {
    const std::scoped_lock guard(lock);
    const auto after = buffers.upper_bound(view.data());
    if (view.size() == 0 || after == buffers.begin()) return nullptr;
    Buffer& buffer = std::prev(after)->second;
    const std::string* end = buffer.strings.data() + buffer.strings.size();
    return std::less()(view.data<std::string>(), end) ? &buffer : nullptr;
  }

  SpinLock lock;
  std::map<const void*, Buffer> buffers;
};

// Keeps a process without limits from ever making the table, which a destructor could not do.
std::atomic<int64_t> tracked_buffers = 0;

}  // namespace

int64_t TextBytes(std::span<const std::string> strings) {
  int64_t bytes = 0;
  for (const std::string& text : strings) bytes += std::ssize(text);
  return bytes;
}

void ChargeText(const Tensor& strings, double bytes) {
  if (tracked_buffers == 0 || bytes == 0) return;
  // Beyond any limit, and far from overflowing.
  constexpr double kMost = 1e18;
  if (TextBuffers::Buffer* buffer = TextBuffers::Get().Find(strings))
    buffer->characters.Add(static_cast<int64_t>(std::min(bytes, kMost)));
}

void RecountText(const Tensor& strings) {
  if (tracked_buffers == 0) return;
  TextBuffers::Buffer* buffer = TextBuffers::Get().Find(strings);
  if (buffer != nullptr && std::ssize(buffer->strings) == strings.size())
    buffer->characters.Resize(TextBytes(buffer->strings));
}

void TrackText(const Tensor& strings, Allocator& allocator) {
  Reservation characters(allocator);
  if (!characters.limited()) return;
  TextBuffers& all = TextBuffers::Get();
  const std::scoped_lock guard(all.lock);
  all.buffers.emplace(strings.data(),
                      TextBuffers::Buffer{strings.values<std::string>(), std::move(characters)});
  ++tracked_buffers;
}

void ForgetText(const void* buffer) {
  if (tracked_buffers == 0) return;
  TextBuffers& all = TextBuffers::Get();
  const std::scoped_lock guard(all.lock);
  tracked_buffers -= static_cast<int64_t>(all.buffers.erase(buffer));
}

}  // namespace rillet
