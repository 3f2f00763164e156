#include "compiler/dump.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "graph/accelerator.h"
#include "graph/op.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

constexpr int64_t kMaxShownElements = 8;

std::string TypeOf(const Fact& fact) {
  return absl::StrCat(DTypeName(fact.dtype), fact.shape ? fact.shape->ToString() : "[...]");
}

std::string ConstantText(const Fact& fact) {
  const Tensor& value = fact.value;
  if (value.valid() && value.size() == 0) return "-";
  if (!value.valid() || value.size() > kMaxShownElements) return TypeOf(fact);
  if (value.dtype() == DType::kFloat32 && value.rank() == 0)
    return absl::StrCat(value.scalar<float>());
  if (value.dtype() != DType::kInt32 && value.dtype() != DType::kInt64) return TypeOf(fact);
  const std::string numbers = absl::StrJoin(Ints(value), ",");
  return value.rank() == 0 ? numbers : "[" + numbers + "]";
}

std::string AttrText(const Attr& attr) {
  switch (attr.kind()) {
    case Attr::Kind::kInt:
      return absl::StrCat(attr.AsInt());
    case Attr::Kind::kFloat:
      return absl::StrCat(attr.AsFloat());
    case Attr::Kind::kBool:
      return attr.AsBool() ? "true" : "false";
    case Attr::Kind::kString:
      return absl::CHexEscape(attr.AsString());
    case Attr::Kind::kShape:
      return ToString(attr.AsShape());
    case Attr::Kind::kList: {
      const auto item = [](std::string* out, const Attr& each) { *out += AttrText(each); };
      return "[" + absl::StrJoin(attr.AsList(), ",", item) + "]";
    }
    default:
      return "...";
  }
}

// Those that say something that the inputs do not.
std::string AttrsText(const Node& node) {
  std::string text;
  for (const AttrDef& def : node.op->attrs) {
    const Attr* attr = node.attrs.Find(def.name);
    const auto counts = [&](const ArgDef& arg) { return arg.count_attr == def.name; };
    if (attr != nullptr && def.kind != Attr::Kind::kType && def.default_value != *attr &&
        std::ranges::none_of(node.op->inputs, counts))
      absl::StrAppend(&text, " ", def.name, "=", AttrText(*attr));
  }
  return text;
}

void Append(const Graph& graph, const std::string& indent, std::string& text) {
  std::vector<int> numbers(graph.nodes().size());
  const auto values_text = [&](std::span<const Value> values) {
    return absl::StrJoin(values, ", ", [&](std::string* out, Value value) {
      if (value.node->Is(kConstantOp)) return absl::StrAppend(out, ConstantText(value.fact()));
      absl::StrAppend(out, "%", numbers[value.node->id]);
      if (value.index > 0) absl::StrAppend(out, ":", value.index);
    });
  };
  int next = 0;
  for (const auto& node : graph.nodes()) {
    if (node->Is(kConstantOp)) continue;
    numbers[node->id] = next++;
    const auto type = [](std::string* out, const Fact& fact) { *out += TypeOf(fact); };
    absl::StrAppend(&text, indent, "%", numbers[node->id], node->outputs.empty() ? "" : ": ",
                    absl::StrJoin(node->outputs, ", ", type), " = ",
                    absl::StripPrefix(node->op->name, "_Rillet"), "(", values_text(node->inputs),
                    ")", AttrsText(*node), HasDeviceKernel(*node) ? " on the GPU" : "");
    for (const Node* control : node->controls)
      absl::StrAppend(&text, " after %", numbers[control->id]);
    absl::StrAppend(&text, "  # ", absl::Utf8SafeCHexEscape(node->name), "\n");
    for (const auto& region : node->regions) Append(*region, indent + "    ", text);
  }
  absl::StrAppend(&text, indent, "return ", values_text(graph.results), "\n");
}

}  // namespace

std::string Dump(const Graph& graph) {
  std::string text;
  Append(graph, "", text);
  return text;
}

}  // namespace rillet
