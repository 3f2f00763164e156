#include "base/dispatch.h"

#include "base/error.h"

namespace rillet {

void FailUnsupportedDType(DType dtype) {
  const bool named = DTypeName(dtype) != DTypeName(DType::kInvalid);
  Fail(dtype == DType::kInvalid ? Code::kInvalidArgument : Code::kUnimplemented, "dtype ",
       named ? absl::StrCat(dtype) : absl::StrCat("number ", static_cast<int>(dtype)),
       " is not supported");
}

}  // namespace rillet
