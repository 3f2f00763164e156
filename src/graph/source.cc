#include "graph/source.h"

#include "absl/strings/numbers.h"
#include "base/error.h"

namespace rillet {

const NodeDef& NodeTable::Add(NodeDef node) {
  Require(!by_name_.contains(node.name), "two nodes are named '", node.name, "'");
  const NodeDef& added = nodes_.emplace_back(std::move(node));
  by_name_.emplace(added.name, &added);
  return added;
}

const NodeDef* NodeTable::Find(std::string_view name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? nullptr : entry->second;
}

TensorName TensorName::Parse(std::string_view text) {
  if (text.starts_with('^')) return {text.substr(1), kControl};
  const size_t colon = text.rfind(':');
  int index = 0;
  if (colon != std::string_view::npos && absl::SimpleAtoi(text.substr(colon + 1), &index) &&
      index >= 0) {
    return {text.substr(0, colon), index};
  }
  return {text, 0};
}

}  // namespace rillet
