#include "base/dispatch.h"

#include "base/error.h"

namespace rillet {

void FailUnsupportedDType(DType dtype) {
  Fail(Code::kInvalidArgument, "dtype ", dtype, " is not supported");
}

}  // namespace rillet
