#pragma once

#include "rillet/tensor.h"
#include "tensorflow/c/tf_tensor.h"

struct TF_Tensor {
  // The elements of a string tensor are TF_TString here, not std::string.
  rillet::Tensor value;
  // At least what the elements need.
  size_t length;
};

namespace rillet::c_api {

// Numbers are borrowed from `tensor`, and strings copied.
Tensor Unwrap(const TF_Tensor& tensor);
// Takes over a tensor whose elements nothing else uses.
TF_Tensor* Wrap(Tensor&& tensor);

}  // namespace rillet::c_api
