#include "memory/skyline.h"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cmath>
#include <functional>

namespace rillet {
namespace {

// The height of a stretch that has been joined to its left neighbour.
constexpr int64_t kJoined = -1;
// A search that has found an item settles for it after this many nodes, so none takes linear time.
constexpr int kVisitsPerSearch = 256;

}  // namespace

SkylinePacker::SkylinePacker(std::span<const Item> items, int sections)
    : items_(items),
      sections_(sections),
      leaves_(static_cast<int>(std::bit_ceil(items.size()))),
      first_item_(sections),
      tree_(2 * static_cast<size_t>(leaves_), {INT_MAX, -INFINITY}),
      stretches_(sections + 1) {
  int item = 0;
  for (int section = 0; section < sections; ++section) {
    while (item < items.size() && items[item].begin < section) ++item;
    first_item_[section] = item;
  }
}

int64_t SkylinePacker::Pack(std::span<const float> priorities, std::span<int64_t> offsets) {
  for (int i = 0; i < items_.size(); ++i) tree_[leaves_ + i] = {items_[i].end, priorities[i]};
  for (int node = leaves_ - 1; node > 0; --node) Summarize(node);
  stretches_[0] = {.end = sections_};
  // A wall past the last section, which no stretch is level with.
  stretches_[sections_].height = INT64_MAX;
  lowest_.assign(1, {0, 0});

  int64_t top = 0;
  for (size_t unplaced = items_.size(); unplaced > 0;) {
    std::ranges::pop_heap(lowest_, std::greater());
    const auto [height, begin] = lowest_.back();
    lowest_.pop_back();
    const Stretch stretch = stretches_[begin];
    if (stretch.height != height) continue;

    const int best = BestWithin(begin, stretch.end);
    if (best < 0) {
      const int64_t left = begin > 0 ? stretches_[stretch.previous].height : INT64_MAX;
      Raise(begin, std::min(left, stretches_[stretch.end].height));
      continue;
    }
    const Item& item = items_[best];
    if (item.end < stretch.end) {
      Split(begin, item.end);
      Enqueue(item.end);
    }
    if (item.begin > begin) {
      Split(begin, item.begin);
      Enqueue(begin);
    }
    Raise(item.begin, height + item.size);
    Withdraw(best);
    offsets[best] = height;
    top = std::max(top, height + item.size);
    --unplaced;
  }
  return top;
}

int SkylinePacker::BestWithin(int begin, int end) const {
  // The stack starts with subtrees that cover the items beginning in the range, and gains at most
  // one entry a level.
  std::array<int, size_t{3} * 32> stack;
  int depth = 0;
  int low = leaves_ + first_item_[begin];
  int high = leaves_ + (end < sections_ ? first_item_[end] : static_cast<int>(items_.size()));
  for (; low < high; low /= 2, high /= 2) {
    if (low % 2 == 1) stack[depth++] = low++;
    if (high % 2 == 1) stack[depth++] = --high;
  }
  int best = -1;
  float best_priority = -INFINITY;
  for (int visits = 0; depth > 0 && (best < 0 || visits < kVisitsPerSearch); ++visits) {
    const int node = stack[--depth];
    if (tree_[node].earliest_end > end || tree_[node].top_priority <= best_priority) continue;
    if (node >= leaves_) {
      best = node - leaves_;
      best_priority = tree_[node].top_priority;
    } else {
      const int left = 2 * node;
      const int better = left + (tree_[left + 1].top_priority > tree_[left].top_priority);
      stack[depth++] = better ^ 1;
      stack[depth++] = better;
    }
  }
  return best;
}

void SkylinePacker::Summarize(int node) {
  const Summary& left = tree_[2 * node];
  const Summary& right = tree_[2 * node + 1];
  tree_[node] = {std::min(left.earliest_end, right.earliest_end),
                 std::max(left.top_priority, right.top_priority)};
}

void SkylinePacker::Withdraw(int item) {
  tree_[leaves_ + item] = {INT_MAX, -INFINITY};
  for (int node = (leaves_ + item) / 2; node > 0; node /= 2) Summarize(node);
}

void SkylinePacker::Split(int stretch, int at) {
  Stretch& left = stretches_[stretch];
  stretches_[at] = {.previous = stretch, .end = left.end, .height = left.height};
  stretches_[left.end].previous = at;
  left.end = at;
}

void SkylinePacker::Raise(int stretch, int64_t height) {
  Stretch& raised = stretches_[stretch];
  raised.height = height;
  if (stretches_[raised.end].height == height) Join(stretch, raised.end);
  if (stretch > 0 && stretches_[raised.previous].height == height) {
    Join(raised.previous, stretch);
  } else {
    Enqueue(stretch);
  }
}

void SkylinePacker::Join(int left, int right) {
  const int end = stretches_[right].end;
  stretches_[left].end = end;
  stretches_[end].previous = left;
  stretches_[right].height = kJoined;
}

void SkylinePacker::Enqueue(int stretch) {
  lowest_.emplace_back(stretches_[stretch].height, stretch);
  std::ranges::push_heap(lowest_, std::greater());
}

}  // namespace rillet
