#include "graph/control_flow.h"

#include <algorithm>

#include "base/dispatch.h"
#include "base/error.h"
#include "graph/op.h"

namespace rillet {

bool HasTraitWithin(const Node& node, unsigned traits) {
  return node.op->Has(traits) || std::ranges::any_of(node.regions, [&](const auto& region) {
           return std::ranges::any_of(
               region->nodes(), [&](const auto& inner) { return HasTraitWithin(*inner, traits); });
         });
}

bool IsTrue(const Tensor& condition) {
  if (condition.rank() > 0) return condition.size() > 0;
  if (condition.dtype() == DType::kBool) return *condition.data<bool>();
  if (condition.dtype() == DType::kString) return !condition.data<std::string>()->empty();
  return Dispatch<RealTypes>(condition.dtype(),
                             [&]<class T>() { return *condition.data<T>() != 0; });
}

int ChosenRegion(const Tensor& selector, bool boolean, int regions) {
  if (boolean) return IsTrue(selector) ? 0 : 1;
  RequireRank(selector.shape(), 0, "the branch index");
  const int32_t index = selector.scalar<int32_t>();
  return index >= 0 && index < regions ? index : regions - 1;
}

}  // namespace rillet
