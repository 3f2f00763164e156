// Tensors and text as JSON. The library is slow to compile, so only json.cc includes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/element.h"

namespace rillet::cli {

// A scalar or nested lists, before the dtype is known.
struct JsonTensor {
  // Its key, if the document is an object.
  std::optional<std::string> name;
  Shape shape;
  std::vector<Element> elements;
};

// One tensor, or an object of them. {"b64": "..."} stands for a string of any bytes.
std::vector<JsonTensor> ParseJsonTensors(std::string_view text);

// All ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);
std::string JsonStrings(const std::vector<std::string>& texts);
// Names, each with a value that is JSON already.
using JsonMembers = std::vector<std::pair<std::string, std::string>>;
std::string JsonObject(const JsonMembers& members);
// Floats that are no numbers become strings, and a complex number the list of its two parts.
std::string JsonElement(const Element& element);

}  // namespace rillet::cli
