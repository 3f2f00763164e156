#include "graph/fact.h"

#include "graph/list_fact.h"

namespace rillet {

Fact CommonFact(const Fact& a, const Fact& b) {
  const bool same_constant = a.value.valid() && b.value.valid() &&
                             a.value.data() == b.value.data() && a.value.shape() == b.value.shape();
  return {a.dtype, CommonShape(a.shape, b.shape), same_constant ? a.value : Tensor(),
          CommonElementShape(a.element_shape, b.element_shape)};
}

}  // namespace rillet
