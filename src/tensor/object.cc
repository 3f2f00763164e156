#include "tensor/object.h"

#include "base/error.h"

namespace rillet {

Tensor HandleTensor(DType dtype, Handle object) {
  Tensor tensor(dtype, {});
  *tensor.data<Handle>() = std::move(object);
  return tensor;
}

const Handle& HandleOf(const Tensor& tensor) {
  Require((tensor.dtype() == DType::kResource || tensor.dtype() == DType::kVariant) &&
              tensor.size() > 0,
          "expected a handle, but got ", tensor.dtype(), " ", tensor.shape());
  return *tensor.data<Handle>();
}

void FailWrongObject(std::string_view expected) {
  Fail(Code::kInvalidArgument, "the handle does not refer to ", expected);
}

}  // namespace rillet
