#include "graph/op.h"

#include <algorithm>

#include "base/error.h"
#include "graph/unreadable.h"

namespace rillet {
namespace {

// Far above any real op, yet small enough that a wrong count cannot exhaust memory.
constexpr int64_t kMaxListLength = 1 << 20;

bool Matches(const AttrDef& def, const Attr& value) {
  if (!def.list) return value.kind() == def.kind;
  return value.kind() == Attr::Kind::kList &&
         std::ranges::all_of(value.AsList(),
                             [&](const Attr& item) { return item.kind() == def.kind; });
}

std::vector<Port> Expand(const std::vector<ArgDef>& args, const Attrs& attrs) {
  std::vector<Port> ports;
  ports.reserve(args.size());
  for (const ArgDef& arg : args) {
    const Attr type = arg.type_attr.empty() ? Attr(arg.dtype) : attrs[arg.type_attr];
    if (type.kind() == Attr::Kind::kList) {
      for (const Attr& item : type.AsList()) ports.push_back({&arg, item.AsType()});
      continue;
    }
    const int64_t count = arg.count_attr.empty() ? 1 : attrs[arg.count_attr].AsInt();
    Require(count >= 0 && count <= kMaxListLength, "attribute '", arg.count_attr, "' is ", count,
            ", but must be in [0, ", kMaxListLength, "]");
    ports.insert(ports.end(), count, {&arg, type.AsType()});
  }
  return ports;
}

// TensorFlow ignores every attribute that it does not know, which is right only at the attribute's
// default. A new attribute's default keeps the op as it was, so it is taken to be a value that
// asks for nothing, or a dtype that the node has anyway.
bool ChangesNothing(const OpDef& op, const Attrs& attrs, std::string_view name, const Attr& value) {
  switch (value.kind()) {
    case Attr::Kind::kBool:
      return !value.AsBool();
    case Attr::Kind::kInt:
      return value.AsInt() == 0 && name.find("axis") == std::string_view::npos;
    case Attr::Kind::kString:
      return value.AsString().empty();
    case Attr::Kind::kList:
      return value.AsList().empty();
    case Attr::Kind::kShape:
      return !value.AsShape();
    case Attr::Kind::kType:
      return std::ranges::count(op.InputPorts(attrs), value.AsType(), &Port::dtype) +
                 std::ranges::count(op.OutputPorts(attrs), value.AsType(), &Port::dtype) >
             0;
    default:
      return false;
  }
}

}  // namespace

const AttrDef* OpDef::FindAttr(std::string_view attr_name) const {
  const auto def = std::ranges::find(attrs, attr_name, &AttrDef::name);
  return def == attrs.end() ? nullptr : &*def;
}

void OpDef::CompleteAttrs(Attrs& values) const {
  RequireReadable(values);
  for (const AttrDef& def : attrs) {
    if (const Attr* value = values.Find(def.name)) {
      Require(Matches(def, *value), "attribute '", def.name, "' must be ",
              def.list ? "a list of " : "of kind ", KindName(def.kind));
    } else {
      Require(def.default_value.has_value(), "attribute '", def.name, "' is missing");
      values.Set(def.name, *def.default_value);
    }
  }
  const auto is_known = [&](const Attrs::Entry& entry) {
    return entry.first.starts_with('_') || FindAttr(entry.first) != nullptr;
  };
  if (std::ranges::all_of(values, is_known)) return;
  Attrs known;
  for (const Attrs::Entry& entry : values) {
    if (is_known(entry)) {
      known.Set(entry.first, entry.second);
    } else if (!ChangesNothing(*this, values, entry.first, entry.second)) {
      Fail(Code::kUnimplemented, "attribute '", entry.first, "' is not supported");
    }
  }
  values = std::move(known);
}

void OpDef::InferAttrs(std::span<const DType> input_dtypes, Attrs& values) const {
  const auto set_if_absent = [&](const std::string& attr_name, const Attr& value) {
    if (!attr_name.empty() && values.Find(attr_name) == nullptr) values.Set(attr_name, value);
  };
  auto rest = input_dtypes;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ArgDef& arg = inputs[index];
    const bool type_list = !arg.type_attr.empty() && FindAttr(arg.type_attr)->list;
    // A list of unstated length takes all but one tensor for each later argument.
    size_t count = rest.size() - std::min(rest.size(), inputs.size() - index - 1);
    if (const Attr* stated = values.Find(type_list ? arg.type_attr : arg.count_attr)) {
      count = type_list ? stated->AsList().size() : stated->AsInt();
    } else if (!type_list && arg.count_attr.empty()) {
      count = 1;
    }
    Require(count <= rest.size(), "input '", arg.name, "' is missing");
    set_if_absent(arg.count_attr, static_cast<int64_t>(count));
    if (type_list) {
      set_if_absent(arg.type_attr, std::vector<Attr>(rest.begin(), rest.begin() + count));
    } else if (count > 0) {
      set_if_absent(arg.type_attr, rest.front());
    }
    rest = rest.subspan(count);
  }
}

std::vector<Port> OpDef::InputPorts(const Attrs& values) const { return Expand(inputs, values); }

std::vector<Port> OpDef::OutputPorts(const Attrs& values) const { return Expand(outputs, values); }

}  // namespace rillet
