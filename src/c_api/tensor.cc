#include "c_api/tensor.h"

#include <algorithm>
#include <memory>
#include <new>
#include <string>

#include "c_api/status.h"
#include "rillet/memory/allocator.h"
#include "tensorflow/c/tf_tstring.h"

namespace rillet::c_api {
namespace {

// The shape of a tensor that `length` bytes can hold.
Shape CheckedShape(DType dtype, const int64_t* dims, int rank, size_t length) {
  const size_t element = dtype == DType::kString ? sizeof(TF_TString)
                                                 : TF_DataTypeSize(static_cast<TF_DataType>(dtype));
  Require(element > 0, "a caller cannot make a tensor of dtype ", dtype);
  Require(rank == 0 || (rank > 0 && dims != nullptr), "the dimensions are missing");
  const Shape shape(std::span(dims, rank));
  Require(shape.known() && static_cast<size_t>(shape.elements()) <= length / element, length,
          " bytes cannot hold shape ", shape);
  return shape;
}

// Strings start empty, and are freed with the tensor.
TF_Tensor* Allocate(DType dtype, const Shape& shape, size_t length) {
  Tensor bytes(DType::kUInt8, {static_cast<int64_t>(length)});
  const std::span strings(bytes.data<TF_TString>(), dtype == DType::kString ? shape.elements() : 0);
  std::ranges::fill(strings, TF_TString());
  const std::shared_ptr<void> owner(bytes.data(), [bytes, strings](void*) {
    for (TF_TString& string : strings) TF_StringDealloc(&string);
  });
  return new TF_Tensor{Tensor::Wrap(dtype, shape, bytes.data(), owner), length};
}

TF_Tensor* WrapStrings(const Tensor& tensor) {
  std::unique_ptr<TF_Tensor> strings(
      Allocate(DType::kString, tensor.shape(), tensor.size() * sizeof(TF_TString)));
  auto* item = strings->value.data<TF_TString>();
  for (const std::string& text : tensor.values<std::string>()) {
    TF_StringCopy(item, text.data(), text.size());
    if (TF_StringGetSize(item++) != text.size()) throw std::bad_alloc();
  }
  return strings.release();
}

}  // namespace

Tensor Unwrap(const TF_Tensor& tensor) {
  if (tensor.value.dtype() != DType::kString) return tensor.value.Borrow();
  Tensor strings(DType::kString, tensor.value.shape());
  const auto* item = tensor.value.data<TF_TString>();
  for (std::string& text : strings.values<std::string>()) {
    text.assign(TF_StringGetDataPointer(item), TF_StringGetSize(item));
    ++item;
  }
  return strings;
}

TF_Tensor* Wrap(Tensor&& tensor) {
  if (tensor.dtype() == DType::kString) return WrapStrings(tensor);
  if (!IsPlain(tensor.dtype())) {
    Fail(Code::kUnimplemented, "a ", tensor.dtype(), " tensor cannot be fetched");
  }
  const size_t length = tensor.bytes();
  return new TF_Tensor{std::move(tensor), length};
}

}  // namespace rillet::c_api

using namespace rillet;
using namespace rillet::c_api;

size_t TF_DataTypeSize(TF_DataType dtype) {
  return IsPlain(static_cast<DType>(dtype)) ? DTypeSize(static_cast<DType>(dtype)) : 0;
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                        size_t length, void (*deallocator)(void*, size_t, void*), void* arg) {
  return Report(nullptr, [&] {
    // Made first, so that every way out calls the deallocator.
    std::shared_ptr<void> owner(data, [=](void* bytes) {
      if (deallocator != nullptr) deallocator(bytes, length, arg);
    });
    const auto type = static_cast<DType>(dtype);
    const Shape shape = CheckedShape(type, dims, num_dims, length);
    Require(data != nullptr || length == 0, "the data is NULL");
    if (type == DType::kString || reinterpret_cast<uintptr_t>(data) % kDefaultAlignment == 0) {
      return new TF_Tensor{Tensor::Wrap(type, shape, data, std::move(owner)), length};
    }
    TF_Tensor* copy = Allocate(type, shape, length);
    std::copy_n(static_cast<const std::byte*>(data), length, copy->value.data());
    return copy;
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t length) {
  return Report(nullptr, [&] {
    const auto type = static_cast<DType>(dtype);
    return Allocate(type, CheckedShape(type, dims, num_dims, length), length);
  });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_DataType TF_TensorType(const TF_Tensor* tensor) {
  return static_cast<TF_DataType>(tensor == nullptr ? DType::kInvalid : tensor->value.dtype());
}

int TF_NumDims(const TF_Tensor* tensor) { return tensor == nullptr ? 0 : tensor->value.rank(); }

int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return axis >= 0 && axis < TF_NumDims(tensor) ? tensor->value.dim(axis) : -1;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  return tensor == nullptr ? 0 : tensor->value.size();
}

size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor == nullptr ? 0 : tensor->length; }

void* TF_TensorData(const TF_Tensor* tensor) {
  return tensor == nullptr ? nullptr : const_cast<std::byte*>(tensor->value.data());
}
