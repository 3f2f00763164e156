#include "tensor/literal.h"

#include "tensor/elements.h"

namespace rillet {

Tensor Literal::Expand() const {
  const int64_t given = values.size();
  if (shape.known() && given >= shape.elements()) return values.Read().View(shape);
  if (given == 0) return Tensor::Zeros(dtype(), shape);
  Tensor whole(dtype(), shape);
  const Tensor start = values.Read();
  CopyElements(start, 0, whole, 0, given);
  FillElements(start, given - 1, whole, given, whole.size() - given);
  return whole;
}

}  // namespace rillet
