#include "cli/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/error.h"
#include "cli/text.h"

namespace rillet::cli {
namespace {

using Json = nlohmann::json;

// Python writes NaN and Infinity bare, which JSON forbids. As strings they mean the same here.
std::string QuoteNonNumbers(std::string_view text) {
  std::string quoted;
  quoted.reserve(text.size());
  bool in_string = false;
  while (!text.empty()) {
    size_t size = in_string && text.front() == '\\' ? 2 : 1;
    if (text.front() == '"') in_string = !in_string;
    std::string_view quote;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || !text.starts_with(word)) continue;
      size = word.size();
      quote = "\"";
    }
    quoted.append(quote).append(text.substr(0, size)).append(quote);
    text.remove_prefix(std::min(size, text.size()));
  }
  return quoted;
}

// Reads events rather than a tree, which would hide a repeated key and cost more memory.
class Reader final : public Json::json_sax_t {
 public:
  std::vector<JsonTensor> Take() { return std::move(tensors_); }

  bool null() override {
    BeginValue();
    Reject("null is no number or string");
  }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string&) override { return Add(value); }
  bool binary(Json::binary_t&) override { return false; }

  bool string(std::string& value) override {
    if (state_ != State::kBase64) return Add(std::move(value));
    std::string bytes;
    if (!absl::Base64Unescape(value, &bytes)) Reject("\"b64\" holds text that is not base64");
    state_ = State::kValue;
    Add(std::move(bytes));
    state_ = State::kAfterBase64;
    return true;
  }

  bool start_array(size_t) override {
    BeginValue();
    Shape& shape = tensors_.back().shape;
    if (depth() == shape.rank()) {
      if (rank_known_) Reject("a list stands where the other lists hold single values");
      shape.push_back(kUnknownDim);
    }
    counts_.push_back(0);
    return true;
  }

  bool end_array() override {
    const int64_t count = counts_.back();
    counts_.pop_back();
    int64_t& dim = tensors_.back().shape[depth()];
    if (dim != kUnknownDim && dim != count) {
      Reject(absl::StrCat("the lists are ragged: this one has ", count,
                          " item(s), and the ones before it ", dim));
    }
    dim = count;
    rank_known_ = true;
    return true;
  }

  bool start_object(size_t) override {
    if (state_ != State::kValue) RejectObject();
    state_ = State::kNewObject;
    return true;
  }

  bool key(std::string& name) override {
    if (state_ == State::kNewObject && name == "b64") {
      state_ = State::kBase64;
      return true;
    }
    const bool first_name = state_ == State::kNewObject && !name_ && counts_.empty();
    if (!first_name && state_ != State::kValue) RejectObject();
    name_ = std::move(name);
    state_ = State::kValue;
    return true;
  }

  bool end_object() override {
    if (state_ == State::kNewObject && (name_ || !counts_.empty())) RejectObject();
    state_ = State::kValue;
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    // What follows the library's "[json.exception.parse_error.101] ".
    const std::string_view message = error.what();
    constexpr size_t kMaxMessage = 300;
    Fail(Code::kInvalidArgument,
         "not valid JSON: ", message.substr(message.find(' ') + 1, kMaxMessage));
  }

 private:
  enum class State { kValue, kNewObject, kBase64, kAfterBase64 };

  int depth() const { return static_cast<int>(counts_.size()); }

  void BeginValue() {
    if (state_ != State::kValue) RejectObject();
    if (counts_.empty()) {
      tensors_.push_back({name_});
      rank_known_ = false;
    } else {
      ++counts_.back();
    }
  }

  bool Add(Element element) {
    BeginValue();
    if (depth() != tensors_.back().shape.rank()) {
      Reject(absl::StrCat("the value ", Show(element), " stands where the others are lists"));
    }
    rank_known_ = true;
    tensors_.back().elements.push_back(std::move(element));
    return true;
  }

  [[noreturn]] void RejectObject() const {
    Reject("an object must name the inputs, at the top, or be {\"b64\": \"...\"}");
  }

  [[noreturn]] void Reject(std::string_view problem) const {
    std::string place = name_ ? absl::StrCat("\"", Excerpt(*name_), "\"") : "";
    for (const int64_t count : counts_) {
      if (count > 0) absl::StrAppend(&place, "[", count - 1, "]");
    }
    Fail(Code::kInvalidArgument, place.empty() ? "" : "at " + place + ": ", problem);
  }

  std::vector<JsonTensor> tensors_;
  std::optional<std::string> name_;
  // How many items each open list has so far.
  std::vector<int64_t> counts_;
  bool rank_known_ = false;
  State state_ = State::kValue;
};

}  // namespace

std::vector<JsonTensor> ParseJsonTensors(std::string_view text) {
  Require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"),
          "the text is UTF-16; save it as UTF-8");
  Reader reader;
  Json::sax_parse(QuoteNonNumbers(text), &reader);
  return reader.Take();
}

std::string JsonString(std::string_view text) {
  return Json(text).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string JsonStrings(const std::vector<std::string>& texts) {
  std::string items;
  for (const std::string& text : texts) {
    absl::StrAppend(&items, items.empty() ? "" : ", ", JsonString(text));
  }
  return "[" + items + "]";
}

std::string JsonObject(const JsonMembers& members) {
  std::string text = "{";
  for (const auto& [name, value] : members) {
    absl::StrAppend(&text, text.size() > 1 ? ", " : "", JsonString(name), ": ", value);
  }
  text += '}';
  return text;
}

std::string JsonElement(const Element& element) {
  if (const auto* text = std::get_if<std::string>(&element)) {
    if (IsUtf8(*text)) return JsonString(*text);
    return absl::StrCat("{\"b64\": \"", absl::Base64Escape(*text), "\"}");
  }
  if (const auto* pair = std::get_if<std::complex<double>>(&element)) {
    return absl::StrCat("[", JsonElement(pair->real()), ", ", JsonElement(pair->imag()), "]");
  }
  const std::string shown = Show(element);
  return shown == "NaN" || shown.ends_with("Infinity") ? JsonString(shown) : shown;
}

}  // namespace rillet::cli
