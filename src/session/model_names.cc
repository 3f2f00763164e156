#include "session/model_names.h"

#include "absl/strings/str_cat.h"

namespace rillet {

std::string DescribeType(const TensorSpec& spec) {
  return absl::StrCat(spec.dtype == DType::kInvalid ? "unknown" : DTypeName(spec.dtype),
                      spec.shape ? " " + spec.shape->ToString() : "");
}

std::string ListSpecs(const std::vector<TensorSpec>& specs) {
  std::string text;
  for (const TensorSpec& spec : specs) {
    absl::StrAppend(&text, text.empty() ? "'" : ", '", spec.key, "' (", DescribeType(spec), ")");
  }
  return text;
}

std::string ListNames(const std::vector<Signature>& signatures) {
  std::string text;
  for (const Signature& signature : signatures) {
    absl::StrAppend(&text, text.empty() ? "'" : ", '", signature.name, "'");
  }
  return text;
}

}  // namespace rillet
