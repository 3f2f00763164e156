#include "tensor/weight.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "base/hash_table.h"
#include "base/spin_lock.h"

namespace rillet {
namespace {

constexpr size_t kLeastWeightBytes = 8 << 10;
constexpr uintptr_t kFormAlignment = 64;

std::atomic<int64_t> forms_made = 0;
std::atomic<int64_t> forms_undone = 0;

void CopyRows(const float* from, int64_t from_row, float* to, int64_t to_row, const Shape& matrix) {
  for (int64_t row = 0; row < matrix[0]; ++row)
    std::copy_n(from + row * from_row, matrix[1], to + row * to_row);
}

}  // namespace

class Weight::Store : public std::enable_shared_from_this<Store> {
 public:
  explicit Store(int64_t size) : size_(size) {}
  Store(const Store&) = delete;
  ~Store() { SetPlain({}); }

  static std::shared_ptr<Store> Of(const Tensor& floats) {
    if (auto known = Directory::Get().Find({floats.data(), floats.size()})) return known;
    auto made = std::make_shared<Store>(floats.size());
    made->SetPlain(floats);
    return made;
  }

  Tensor Plain(const Shape& shape) {
    const std::scoped_lock lock(mutex_);
    Restore();
    return plain_.View(shape);
  }

  std::shared_ptr<const Tensor> Form(const Format& format) {
    const std::scoped_lock lock(mutex_);
    auto known = forms_.find(format.layout);
    if (known == forms_.end()) known = forms_.emplace(format.layout, Make(format)).first;
    const std::shared_ptr<const Tensor>& form = known->second;
    if (!restore_)
      restore_ = [form, undo = format.undo](float* plain) { undo(form->data(), plain); };
    DropPlain();
    return form;
  }

  // What Joined() made of these matrices before, of which this is the first; or null.
  std::shared_ptr<Store> FindWhole(std::span<const Weight> matrices) {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Store> whole = whole_.lock();
    const auto same = [](const Part& part, const Weight& matrix) {
      return part.store.lock() == matrix.store_ && part.shape == matrix.shape_;
    };
    return whole && std::ranges::equal(whole->parts_, matrices, same) ? whole : nullptr;
  }

  // From now on, the matrices may get their numbers back from the new whole.
  static std::shared_ptr<Store> Join(std::span<const Weight> matrices, const Shape& shape) {
    Tensor plain(DType::kFloat32, shape);
    int64_t first = 0;
    for (const Weight& matrix : matrices) {
      CopyRows(matrix.Read().data<float>(), matrix.shape_[1], plain.data<float>() + first, shape[1],
               matrix.shape_);
      first += matrix.shape_[1];
    }
    std::shared_ptr<Store> whole = Of(plain);
    for (const Weight& matrix : matrices) whole->parts_.push_back({matrix.store_, matrix.shape_});
    first = 0;
    for (const Weight& matrix : matrices) {
      Store& part = *matrix.store_;
      const std::scoped_lock lock(part.mutex_);
      part.whole_ = whole;
      part.restore_ = [whole, shape, first, own = matrix.shape_](float* to) {
        CopyRows(whole->Plain(shape).data<float>() + first, shape[1], to, own[1], own);
        const std::scoped_lock whole_lock(whole->mutex_);
        whole->DropPlain();
      };
      part.DropPlain();
      first += matrix.shape_[1];
    }
    return whole;
  }

 private:
  struct Part {
    std::weak_ptr<Store> store;
    Shape shape;
  };

  // Finds a store by the address and size of its plain elements. Twin variables and the sessions on
  // one graph share elements, so there is one directory for the process.
  class Directory {
   public:
    using Key = std::pair<const void*, int64_t>;

    // Never destroyed, because tensors may be freed while the process exits.
    static Directory& Get() {
      static auto* directory = new Directory;
      return *directory;
    }

    std::shared_ptr<Store> Find(const Key& key) {
      const std::scoped_lock lock(mutex_);
      const auto entry = entries_.find(key);
      return entry != entries_.end() ? entry->second.store.lock() : nullptr;
    }
    void Add(const Key& key, Store& store) {
      const std::scoped_lock lock(mutex_);
      entries_[key] = {&store, store.weak_from_this()};
    }
    // Another may have taken the place of a store that is being destroyed.
    void Remove(const Key& key, const Store& store) {
      const std::scoped_lock lock(mutex_);
      const auto entry = entries_.find(key);
      if (entry != entries_.end() && entry->second.address == &store) entries_.erase(entry);
    }

   private:
    struct Entry {
      const Store* address = nullptr;
      std::weak_ptr<Store> store;
    };

    SpinLock mutex_;
    HashMap<Key, Entry> entries_;
  };

  void SetPlain(Tensor plain) {
    if (plain.valid()) Directory::Get().Add({plain.data(), size_}, *this);
    if (plain_.valid()) Directory::Get().Remove({plain_.data(), size_}, *this);
    plain_ = std::move(plain);
  }

  void DropPlain() {
    if (restore_ && plain_.unique()) SetPlain({});
  }

  void Restore() {
    if (plain_.valid()) return;
    Tensor plain(DType::kFloat32, {size_});
    restore_(plain.data<float>());
    SetPlain(std::move(plain));
    ++forms_undone;
  }

  std::shared_ptr<const Tensor> Make(const Format& format) {
    Restore();
    Tensor memory;
    if (plain_.unique() && plain_.bytes() == format.bytes &&
        reinterpret_cast<uintptr_t>(plain_.data()) % kFormAlignment == 0) {
      // Fresh pages cost more than a copy does, so the form takes those of the plain elements. The
      // copy is dropped at once, and its memory serves the next weights.
      memory = plain_;
      SetPlain(plain_.Clone());
    } else {
      memory = Tensor(DType::kUInt8, {static_cast<int64_t>(format.bytes)});
    }
    format.make(plain_, memory.data());
    ++forms_made;
    return std::make_shared<const Tensor>(std::move(memory));
  }

  std::mutex mutex_;
  const int64_t size_;
  // It may be invalid once `restore_` is set.
  Tensor plain_;
  std::function<void(float* plain)> restore_;
  std::map<std::string, std::shared_ptr<const Tensor>> forms_;
  // What this was last joined into, and what it was joined from.
  std::weak_ptr<Store> whole_;
  std::vector<Part> parts_;
};

Weight::Counts Weight::counts() { return {forms_made, forms_undone}; }

Weight::Weight(const Tensor& floats) : store_(Store::Of(floats)), shape_(floats.shape()) {}

Weight Weight::Joined(std::span<const Weight> matrices) {
  Weight joined;
  joined.shape_ = {matrices[0].shape_[0], 0};
  for (const Weight& matrix : matrices) joined.shape_[1] += matrix.shape_[1];
  joined.store_ = matrices[0].store_->FindWhole(matrices);
  if (!joined) joined.store_ = Store::Join(matrices, joined.shape_);
  return joined;
}

Weight Weight::Reshaped(const Shape& shape) const {
  Weight reshaped = *this;
  reshaped.shape_ = shape;
  return reshaped;
}

Tensor Weight::Read() const { return store_->Plain(shape_); }

std::shared_ptr<const Tensor> Weight::Packed(const Format& format) const {
  return store_->Form(format);
}

Constant::Constant(Tensor value) {
  if (value.dtype() == DType::kFloat32 && value.bytes() >= kLeastWeightBytes && value.owns_data()) {
    weight_ = Weight(value);
  } else {
    tensor_ = std::move(value);
  }
}

}  // namespace rillet
