// Parses the rows of the op table; op.h gives the syntax.
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "graph/op.h"

namespace rillet {
namespace {

using Kind = Attr::Kind;

std::vector<std::string_view> Items(std::string_view text, char separator) {
  std::vector<std::string_view> items = absl::StrSplit(text, separator, absl::SkipWhitespace());
  for (std::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  return items;
}

// The text before the first `separator`, and the text after it, if any.
std::pair<std::string_view, std::string_view> Halves(std::string_view text,
                                                     std::string_view separator) {
  const size_t at = std::min(text.find(separator), text.size());
  return {absl::StripAsciiWhitespace(text.substr(0, at)),
          absl::StripAsciiWhitespace(text.substr(std::min(at + separator.size(), text.size())))};
}

std::string_view Inside(std::string_view text, char open, char close) {
  Require(text.size() >= 2 && text.front() == open && text.back() == close, "bad value ", text);
  return text.substr(1, text.size() - 2);
}

int64_t ParseInt(std::string_view text) {
  int64_t value = 0;
  Require(absl::SimpleAtoi(text, &value), "bad integer ", text);
  return value;
}

Attr ParseValue(Kind kind, std::string_view text) {
  switch (kind) {
    case Kind::kInt:
      return ParseInt(text);
    case Kind::kFloat: {
      float value = 0;
      Require(absl::SimpleAtof(text, &value), "bad number ", text);
      return value;
    }
    case Kind::kBool:
      Require(text == "true" || text == "false", "bad truth value ", text);
      return text == "true";
    case Kind::kString:
      return std::string(Inside(text, '\'', '\''));
    case Kind::kType:
      Require(text == "invalid" || DTypeFromName(text), "bad dtype ", text);
      return DTypeFromName(text).value_or(DType::kInvalid);
    case Kind::kShape: {
      if (text == "?") return PartialShape();
      Shape shape;
      for (std::string_view dim : Items(Inside(text, '[', ']'), ','))
        shape.push_back(ParseInt(dim));
      return PartialShape(shape);
    }
    case Kind::kFunc:
      return FunctionRef{std::string(Inside(text, '\'', '\''))};
    default:
      Fail(Code::kInvalidArgument, "a ", KindName(kind), " cannot have a default");
  }
}

Kind ParseKind(std::string_view text) {
  for (int kind = 0; kind < static_cast<int>(Kind::kList); ++kind) {
    if (KindName(static_cast<Kind>(kind)) == text) return static_cast<Kind>(kind);
  }
  Fail(Code::kInvalidArgument, "bad attribute kind ", text);
}

AttrDef ParseAttr(std::string_view text) {
  const auto [name, rest] = Halves(text, ":");
  auto [kind, value] = Halves(rest, "=");
  AttrDef attr{.name = std::string(name)};
  attr.list = absl::ConsumePrefix(&kind, "list");
  attr.kind = ParseKind(attr.list ? Inside(kind, '(', ')') : kind);
  if (value.empty()) return attr;
  if (attr.list) {
    std::vector<Attr> items;
    for (std::string_view item : Items(Inside(value, '[', ']'), ',')) {
      items.push_back(ParseValue(attr.kind, item));
    }
    attr.default_value = std::move(items);
  } else {
    attr.default_value = ParseValue(attr.kind, value);
  }
  return attr;
}

std::vector<ArgDef> ParseArgs(std::string_view text, const OpDef& op) {
  std::vector<ArgDef> args;
  for (std::string_view item : Items(text, ',')) {
    auto [name, type] = Halves(item, ":");
    ArgDef& arg = args.emplace_back(ArgDef{.name = std::string(name)});
    arg.host = absl::ConsumePrefix(&type, "host ");
    arg.packed = absl::ConsumePrefix(&type, "packed ");
    arg.ref = absl::ConsumePrefix(&type, "ref ");
    if (const auto [count, element] = Halves(type, "*"); !element.empty()) {
      Require(op.FindAttr(count) != nullptr, "bad count ", count);
      arg.count_attr = count;
      type = element;
    }
    if (op.FindAttr(type) != nullptr) {
      arg.type_attr = type;
    } else {
      arg.dtype = ParseValue(Kind::kType, type).AsType();
    }
  }
  return args;
}

}  // namespace

OpDef::OpDef(const OpSpec& spec) : name(spec.name), prepare(spec.prepare), traits(spec.traits) {
  try {
    for (std::string_view item : Items(spec.attributes, ';')) attrs.push_back(ParseAttr(item));
    const auto [before, after] = Halves(spec.arguments, "->");
    inputs = ParseArgs(before, *this);
    outputs = ParseArgs(after, *this);
  } catch (const Error& error) {
    Fail(Code::kInternal, "the definition of op ", name, " is malformed: ", error.what());
  }
}

}  // namespace rillet
