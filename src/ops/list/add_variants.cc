#include "ops/list/add_variants.h"

#include "cpu/elementwise/combine.h"
#include "ops/list/sequence.h"

namespace rillet {
namespace {

// An item that was never set counts as zeros.
Tensor Add(const Tensor& a, const Tensor& b, int depth) {
  if (!a.valid() || !b.valid()) return a.valid() ? a : b;
  Require(a.dtype() == b.dtype() && a.shape() == b.shape(), "cannot add ", a.dtype(), " ",
          a.shape(), " and ", b.dtype(), " ", b.shape());
  Tensor sum = a.Clone();
  if (a.dtype() != DType::kVariant) {
    cpu::FindCombiner(cpu::Combine::kAdd, a.dtype())(sum.data(), b.data(), b.size());
    return sum;
  }
  for (int64_t i = 0; i < sum.size(); ++i) {
    Handle& handle = sum.data<Handle>()[i];
    const std::shared_ptr<Container> total = CopyVariant(handle, depth);
    const auto* other = dynamic_cast<const Container*>(b.data<Handle>()[i].get());
    Require(total != nullptr && other != nullptr && typeid(*other) == typeid(*total) &&
                other->size() == total->size(),
            "only lists of one length, or optionals with the same components, can be added");
    if (auto* list = dynamic_cast<TensorList*>(total.get())) {
      const auto& second = static_cast<const TensorList&>(*other);
      Require(list->dtype == second.dtype, "cannot add lists of ", list->dtype, " and ",
              second.dtype);
      list->element_shape = Refine(list->element_shape, second.element_shape);
    }
    for (int64_t item = 0; item < total->size(); ++item) {
      total->items[item] = Add(total->items[item], other->items[item], depth + 1);
    }
    handle = total;
  }
  return sum;
}

}  // namespace

Kernel PrepareAddVariants(PrepareContext& c) {
  c.Promise(0, c.fact(0).shape);
  return [](RunContext& r) {
    Tensor sum = r.input(0);
    for (int i = 1; i < r.num_inputs(); ++i) sum = Add(sum, r.input(i), 0);
    r.SetOutput(0, std::move(sum));
  };
}

}  // namespace rillet
