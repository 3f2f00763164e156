#include "rillet/memory/scopes.h"

#include <algorithm>
#include <climits>
#include <deque>
#include <map>
#include <mutex>

#include "base/error.h"
#include "memory/reports.h"
#include "memory/scoped_layout.h"

namespace rillet {
namespace {

// One backing buffer. Its step holds it, and so does each of its blocks that is in use.
class Scope : public std::enable_shared_from_this<Scope> {
 public:
  Scope(int id, std::span<const int64_t> field_bytes, Allocator& backing) : backing_(backing) {
    const std::vector<int64_t> offsets = ScopedFieldOffsets(field_bytes);
    parts_.emplace_back(*this, id, 0, offsets.back());
    for (size_t i = 0; i < field_bytes.size(); ++i) {
      parts_.emplace_back(*this, id + 1 + static_cast<int>(i), offsets[i], field_bytes[i]);
      // An empty field is never allocated, so nothing waits for it.
      if (field_bytes[i] > 0) ++unfinished_fields_;
    }
    const size_t total = std::max<int64_t>(offsets.back(), 1);
    base_ = static_cast<char*>(backing.Allocate(total));
    if (base_ == nullptr) Throw(Code::kResourceExhausted, backing.ExhaustionReport(total));
  }
  ~Scope() { backing_.Deallocate(base_); }

  int last_id() const { return parts_.back().id; }

  // Null once the scope has ended.
  Allocator* Find(int id) {
    const std::scoped_lock lock(mutex_);
    return base_ != nullptr ? &parts_[id - parts_[0].id] : nullptr;
  }

 private:
  // The whole buffer, or a field.
  struct Part final : Allocator {
    Part(Scope& scope, int id, size_t offset, size_t size)
        : scope(scope), id(id), offset(offset), size(size) {}

    void* Allocate(size_t bytes, size_t alignment) override {
      const std::scoped_lock lock(scope.mutex_);
      if (bytes == 0 || bytes != size || requested || scope.base_ == nullptr) return nullptr;
      char* block = scope.base_ + offset;
      if ((reinterpret_cast<uintptr_t>(block) & (alignment - 1)) != 0) return nullptr;
      requested = true;
      hold = scope.shared_from_this();
      return block;
    }

    void Deallocate(void* pointer) override {
      if (pointer == nullptr) return;
      // Declared before the lock, because letting go of it may destroy the mutex.
      std::shared_ptr<Scope> last_hold;
      std::unique_lock lock(scope.mutex_);
      if (hold == nullptr || pointer != scope.base_ + offset) {
        lock.unlock();
        return ReportBadFree(pointer);
      }
      last_hold = std::move(hold);
      const Part& whole = scope.parts_[0];
      if (this != &whole) --scope.unfinished_fields_;
      if (scope.unfinished_fields_ == 0 && whole.hold == nullptr) {
        scope.backing_.Deallocate(std::exchange(scope.base_, nullptr));
      }
    }

    std::string ExhaustionReport(size_t bytes) const override {
      const std::scoped_lock lock(scope.mutex_);
      const std::string name = absl::StrCat("scope id ", id);
      if (bytes != size) return absl::StrCat(name, " has ", size, " bytes, not ", bytes);
      if (requested) return name + " has already been allocated";
      if (scope.base_ == nullptr) return name + " has ended";
      return absl::StrCat(name, " is aligned to ", kDefaultAlignment, " bytes only");
    }

    Scope& scope;
    const int id;
    const size_t offset;
    const size_t size;
    bool requested = false;
    std::shared_ptr<Scope> hold;
  };

  Allocator& backing_;
  std::mutex mutex_;
  char* base_ = nullptr;
  size_t unfinished_fields_ = 0;
  std::deque<Part> parts_;
};

}  // namespace

struct StepScopes::Table {
  // The scope that starts last at or before `id`, or null.
  Scope* AtOrBefore(int id) const {
    const auto next = scopes.upper_bound(id);
    return next != scopes.begin() ? std::prev(next)->second.get() : nullptr;
  }

  std::mutex mutex;
  std::map<int, std::shared_ptr<Scope>> scopes;
};

StepScopes::StepScopes() : table_(std::make_unique<Table>()) {}

StepScopes::~StepScopes() = default;

Status StepScopes::Add(int id, std::span<const int64_t> field_bytes, Allocator& backing) {
  return Guard([&] {
    Require(id > 0 && field_bytes.size() <= INT_MAX - id, "a scope of ", field_bytes.size(),
            " fields cannot have id ", id, "; all its ids must be positive 32-bit integers");
    const int last_id = id + static_cast<int>(field_bytes.size());
    const std::scoped_lock lock(table_->mutex);
    if (const Scope* other = table_->AtOrBefore(last_id); other && other->last_id() >= id) {
      Fail(Code::kAlreadyExists, "scope ids ", id, " to ", last_id, " overlap another scope's");
    }
    table_->scopes.emplace(id, std::make_shared<Scope>(id, field_bytes, backing));
  });
}

Result<Allocator*> StepScopes::Find(int id) const {
  return Guard([&] {
    const std::scoped_lock lock(table_->mutex);
    Scope* scope = table_->AtOrBefore(id);
    Allocator* part = scope != nullptr && id <= scope->last_id() ? scope->Find(id) : nullptr;
    if (part == nullptr) Fail(Code::kNotFound, "no live scope of this step has id ", id);
    return part;
  });
}

}  // namespace rillet
