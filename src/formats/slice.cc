#include "formats/slice.h"

#include <bit>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/error.h"
#include "base/shape_rules.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

// Big-endian, after as many one bits as there are bytes, so that keys sort as the numbers do.
void AppendOrdered(std::string& key, int64_t number) {
  if (number == Slice::kWholeAxis) return key.push_back('\x7f');
  const int bytes = std::bit_width(static_cast<uint64_t>(number)) / 7 + 1;
  const __uint128_t coded = ((__uint128_t{1} << bytes) - 1) << (7 * bytes) | number;
  for (int i = bytes - 1; i >= 0; --i) key.push_back(static_cast<char>(coded >> (8 * i)));
}

}  // namespace

Slice Slice::Within(const Shape& whole) const {
  Slice box = *this;
  bool fits = start.rank() == whole.rank();
  for (int axis = 0; fits && axis < whole.rank(); ++axis) {
    if (length[axis] == kWholeAxis) box.length[axis] = whole[axis];
    fits =
        start[axis] >= 0 && box.length[axis] >= 0 && box.length[axis] <= whole[axis] - start[axis];
  }
  Require(fits, "a slice of shape ", length, " from ", start, " does not fit in shape ", whole);
  return box;
}

std::optional<SliceSpec> ParseSliceSpec(std::string_view text) {
  if (text.empty()) return {};
  const auto number = [&](std::string_view digits) {
    int64_t value = 0;
    Require(absl::SimpleAtoi(digits, &value) && value >= 0, "'", text,
            "' is not a shape and a slice, such as '4 5 0,2:-'");
    return value;
  };
  const size_t last_space = text.rfind(' ');
  SliceSpec spec;
  for (const std::string_view dim : absl::StrSplit(text.substr(0, last_space), ' ')) {
    spec.whole.push_back(number(dim));
  }
  for (const std::string_view range : absl::StrSplit(text.substr(last_space + 1), ':')) {
    const std::pair<std::string_view, std::string_view> ends =
        absl::StrSplit(range, absl::MaxSplits(',', 1));
    spec.slice.start.push_back(range == "-" ? 0 : number(ends.first));
    spec.slice.length.push_back(range == "-" ? Slice::kWholeAxis : number(ends.second));
  }
  spec.slice.Within(spec.whole);
  return spec;
}

Slice Intersect(const Slice& a, const Slice& b) {
  Slice both = a;
  for (int axis = 0; axis < a.start.rank(); ++axis) {
    const int64_t end = std::min(a.start[axis] + a.length[axis], b.start[axis] + b.length[axis]);
    both.start[axis] = std::max(a.start[axis], b.start[axis]);
    both.length[axis] = std::max<int64_t>(end - both.start[axis], 0);
  }
  return both;
}

void CopyOverlap(const Tensor& from, const Slice& from_box, Tensor& to, const Slice& to_box) {
  const Slice both = Intersect(from_box, to_box);
  const int rank = both.length.rank();
  const int64_t run = rank == 0 ? 1 : both.length.back();
  const int64_t elements = both.length.elements();
  const Shape from_strides = Strides(from.shape());
  const Shape to_strides = Strides(to.shape());
  for (int64_t first = 0; first < elements; first += run) {
    int64_t from_first = 0;
    int64_t to_first = 0;
    for (int64_t axis = rank - 1, rest = first; axis >= 0; rest /= both.length[axis--]) {
      const int64_t position = both.start[axis] + rest % both.length[axis];
      from_first += (position - from_box.start[axis]) * from_strides[axis];
      to_first += (position - to_box.start[axis]) * to_strides[axis];
    }
    CopyElements(from, from_first, to, to_first, run);
  }
}

std::string SliceKey(std::string_view name, const Slice& slice) {
  std::string key(1, '\0');
  for (const char byte : name) {
    key.push_back(byte);
    if (byte == '\0' || byte == '\xff') key.push_back(static_cast<char>(~byte));
  }
  const int rank = slice.start.rank();
  // The name's end; then the rank, after the number of bytes that it takes.
  key += {'\0', '\1', static_cast<char>(rank > 0)};
  if (rank > 0) key.push_back(static_cast<char>(rank));
  for (int axis = 0; axis < rank; ++axis) {
    AppendOrdered(key, slice.start[axis]);
    AppendOrdered(key, slice.length[axis]);
  }
  return key;
}

}  // namespace rillet
