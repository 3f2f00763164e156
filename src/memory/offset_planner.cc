// A "squeaky wheel" search: pack by priority, raise the priority of the buffers that ended above
// the lower bound, and pack again.
#include "rillet/memory/offset_planner.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "memory/skyline.h"

namespace rillet {
namespace {

using Item = SkylinePacker::Item;

constexpr size_t kMaxBuffers = size_t{1} << 29;
// The fixed effort: about this many placements, in rounds that each place every buffer.
constexpr size_t kQuickPlacements = 2000;
constexpr size_t kMinQuickRounds = 4;
constexpr size_t kMaxQuickRounds = 64;
// Priorities are in doublings of a buffer's length or size. A round adds up to this much.
constexpr float kQuickBoost = 1.5F;
constexpr float kPatientBoost = 0.25F;
// A long search returns to the best priorities after this many rounds without a gain.
constexpr int kPatience = 400;

// Within 0.09 of log2, and the same on every machine.
float RoughLog2(int64_t value) {
  return static_cast<float>(std::bit_cast<int32_t>(static_cast<float>(value))) * 0x1p-23F - 127;
}

// The buffers that take up room, with time cut into sections at the moments when one begins.
struct Problem {
  std::vector<Item> items;
  // For each item, its index among the caller's buffers.
  std::vector<int> sources;
  int sections = 0;
  int64_t live_bytes = 0;
};

void Validate(std::span<const BufferLife> buffers) {
  Require(buffers.size() <= kMaxBuffers, "cannot plan more than ", kMaxBuffers, " buffers");
  int64_t total = 0;
  for (const BufferLife& buffer : buffers) {
    Require(buffer.size >= 0 && buffer.lower <= buffer.upper, "cannot plan a buffer of ",
            buffer.size, " bytes that lives from ", buffer.lower, " to ", buffer.upper);
    Require(buffer.size < INT64_MAX - total, "the buffers' sizes add up to 2^63 or more");
    total += buffer.size;
  }
}

Problem Reduce(std::span<const BufferLife> buffers) {
  std::vector<std::pair<int64_t, int>> by_start;
  for (int i = 0; i < buffers.size(); ++i) {
    const BufferLife& buffer = buffers[i];
    if (buffer.size > 0 && buffer.lower < buffer.upper) by_start.emplace_back(buffer.lower, i);
  }
  std::ranges::sort(by_start);
  std::vector<int64_t> starts;
  for (const auto& [start, source] : by_start) {
    if (starts.empty() || starts.back() != start) starts.push_back(start);
  }
  const auto section = [&](int64_t time) {
    return static_cast<int>(std::ranges::lower_bound(starts, time) - starts.begin());
  };

  Problem problem{.sections = static_cast<int>(starts.size())};
  std::vector<int64_t> changes(starts.size() + 1);
  for (const auto& [start, source] : by_start) {
    const Item item{section(start), section(buffers[source].upper), buffers[source].size};
    problem.items.push_back(item);
    problem.sources.push_back(source);
    changes[item.begin] += item.size;
    changes[item.end] -= item.size;
  }
  int64_t live = 0;
  for (const int64_t change : changes) {
    live += change;
    problem.live_bytes = std::max(problem.live_bytes, live);
  }
  return problem;
}

class Search {
 public:
  explicit Search(const Problem& problem)
      : problem_(problem), packer_(problem.items, problem.sections) {
    current_.priorities.resize(problem.items.size());
    current_.offsets.resize(problem.items.size());
  }

  bool optimal() const { return best_.height == problem_.live_bytes; }
  const std::vector<int64_t>& offsets() const { return best_.offsets; }

  // Starts afresh, from priorities that weigh length and size so.
  void Start(float length_weight, float size_weight) {
    for (size_t i = 0; i < problem_.items.size(); ++i) {
      const Item& item = problem_.items[i];
      current_.priorities[i] =
          length_weight * RoughLog2(item.end - item.begin) + size_weight * RoughLog2(item.size);
    }
    Pack();
  }

  void ReturnToBest() {
    current_ = best_;
    rounds_without_gain_ = 0;
  }

  void Improve(float boost) {
    if (++rounds_without_gain_ > kPatience) ReturnToBest();
    for (size_t i = 0; i < problem_.items.size(); ++i) {
      if (current_.offsets[i] + problem_.items[i].size > problem_.live_bytes) {
        current_.priorities[i] += boost * NextFraction();
      }
    }
    Pack();
  }

 private:
  struct Attempt {
    std::vector<float> priorities;
    std::vector<int64_t> offsets;
    int64_t height = INT64_MAX;
  };

  void Pack() {
    current_.height = packer_.Pack(current_.priorities, current_.offsets);
    if (current_.height < best_.height) {
      best_ = current_;
      rounds_without_gain_ = 0;
    }
  }

  // In [0, 1), from Knuth's 64-bit linear congruential generator.
  float NextFraction() {
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<float>(random_ >> 40) * 0x1p-24F;
  }

  const Problem& problem_;
  SkylinePacker packer_;
  Attempt current_;
  Attempt best_;
  int rounds_without_gain_ = 0;
  uint64_t random_ = 0;
};

}  // namespace

OffsetPlan PlanOffsets(std::span<const BufferLife> buffers, std::chrono::duration<double> effort) {
  const auto start = std::chrono::steady_clock::now();
  Validate(buffers);
  const Problem problem = Reduce(buffers);
  OffsetPlan plan{.offsets = std::vector<int64_t>(buffers.size()),
                  .live_bytes = problem.live_bytes};

  if (!problem.items.empty()) {
    Search search(problem);
    // Longest first, largest first, and greatest area first.
    for (const auto& [length, size] : {std::pair(1.F, .01F), {.01F, 1.F}, {1.F, 1.F}}) {
      if (!search.optimal()) search.Start(length, size);
    }
    search.ReturnToBest();
    const size_t rounds =
        std::clamp(kQuickPlacements / problem.items.size(), kMinQuickRounds, kMaxQuickRounds);
    for (size_t round = 0; round < rounds && !search.optimal(); ++round) {
      search.Improve(kQuickBoost);
    }
    while (!search.optimal() && std::chrono::steady_clock::now() - start < effort) {
      search.Improve(kPatientBoost);
    }
    for (size_t i = 0; i < problem.items.size(); ++i) {
      plan.offsets[problem.sources[i]] = search.offsets()[i];
    }
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    plan.height = std::max(plan.height, plan.offsets[i] + buffers[i].size);
  }
  return plan;
}

}  // namespace rillet
