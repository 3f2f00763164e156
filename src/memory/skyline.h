#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace rillet {

// Stacks buffers from the bottom up, in time near n log n. The tops of those placed so far form a
// skyline. Its lowest stretch takes the buffer of highest priority whose life lies within it; if
// there is none, the stretch rises to its lower neighbour.
class SkylinePacker {
 public:
  // Lives from section `begin` up to, not including, section `end`.
  struct Item {
    int begin = 0;
    int end = 0;
    int64_t size = 0;
  };

  // `items` is sorted by `begin`, and must outlive this object.
  SkylinePacker(std::span<const Item> items, int sections);

  // Fills `offsets` and returns the height. Both spans follow the items' order.
  int64_t Pack(std::span<const float> priorities, std::span<int64_t> offsets);

 private:
  // A level part of the skyline. It is stored at the index of its first section.
  struct Stretch {
    int previous = -1;
    int end = 0;
    int64_t height = 0;
  };
  // A node of a binary tree over the items, which sums up those below it that are still unplaced.
  struct Summary {
    int earliest_end;
    float top_priority;
  };

  int BestWithin(int begin, int end) const;
  void Summarize(int node);
  void Withdraw(int item);
  void Split(int stretch, int at);
  void Raise(int stretch, int64_t height);
  void Join(int left, int right);
  void Enqueue(int stretch);

  const std::span<const Item> items_;
  const int sections_;
  const int leaves_;
  // For each section, the first item that begins there or later.
  std::vector<int> first_item_;
  std::vector<Summary> tree_;
  std::vector<Stretch> stretches_;
  // A heap of (height, stretch), lowest first. Entries that no longer match are skipped.
  std::vector<std::pair<int64_t, int>> lowest_;
};

}  // namespace rillet
