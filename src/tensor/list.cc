#include "tensor/list.h"

#include <atomic>

#include "base/error.h"

namespace rillet {
namespace {

void RequireSize(int64_t size) {
  Require(size >= 0, "size ", size, " must not be negative");
  if (size > kMaxContainerSize) {
    Fail(Code::kResourceExhausted, size, " elements are above the limit of ", kMaxContainerSize);
  }
}

Tensor ZerosLike(const Tensor& tensor, int depth) {
  Tensor zeros = Tensor::Zeros(tensor.dtype(), tensor.shape());
  for (int64_t i = 0; tensor.dtype() == DType::kVariant && i < tensor.size(); ++i) {
    std::shared_ptr<Container> copy = CopyVariant(tensor.data<Handle>()[i], depth);
    if (copy == nullptr) continue;
    for (Tensor& item : copy->items) {
      if (item.valid()) item = ZerosLike(item, depth + 1);
    }
    zeros.data<Handle>()[i] = std::move(copy);
  }
  return zeros;
}

}  // namespace

uint64_t Container::NextBirth() {
  static std::atomic<uint64_t> births;
  return births.fetch_add(1, std::memory_order_relaxed);
}

Container::~Container() {
  // The outermost destructor on a thread lets go of what the inner ones hand to it.
  thread_local std::vector<Tensor>* outermost = nullptr;
  if (outermost != nullptr) {
    for (Tensor& item : items) {
      // With no room to hand it on, the item goes with this container.
      if (!IsPlain(item.dtype()))
        std::ignore = Guard([&] { outermost->push_back(std::move(item)); });
    }
    return;
  }
  outermost = &items;
  while (!items.empty()) {
    const Tensor last = std::move(items.back());
    items.pop_back();
  }
  outermost = nullptr;
}

void Container::Resize(int64_t size) {
  RequireSize(size);
  room.Resize(size * int64_t{sizeof(Tensor)});
  items.resize(size);
}

void Container::Push(Tensor item) {
  RequireSize(size() + 1);
  room.Resize((size() + 1) * int64_t{sizeof(Tensor)});
  items.push_back(std::move(item));
}

std::shared_ptr<Container> CopyVariant(const Handle& variant, int depth) {
  constexpr int kMaxDepth = 100;
  Require(depth < kMaxDepth, "lists nest deeper than the limit of ", kMaxDepth);
  if (const auto* list = dynamic_cast<const TensorList*>(variant.get())) {
    return std::make_shared<TensorList>(*list);
  }
  const auto* optional = dynamic_cast<const Optional*>(variant.get());
  return optional != nullptr ? std::make_shared<Optional>(*optional) : nullptr;
}

Tensor ZerosLike(const Tensor& tensor) { return ZerosLike(tensor, 0); }

}  // namespace rillet
