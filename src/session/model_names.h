// How messages spell signatures and their tensors.
#pragma once

#include <string>
#include <vector>

#include "rillet/signature.h"

namespace rillet {

// For example "float32 [?,3]". An unknown rank is left out.
std::string DescribeType(const TensorSpec& spec);
// For example "'x' (float32 [?,3]), 'y' (int32 [])".
std::string ListSpecs(const std::vector<TensorSpec>& specs);
// For example "'classify', 'serving_default'".
std::string ListNames(const std::vector<Signature>& signatures);

}  // namespace rillet
