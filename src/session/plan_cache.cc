#include "session/plan_cache.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace rillet {
namespace {

// Plans stay while together they take no more than this, and the latest two whatever they take.
constexpr int64_t kMaxBytes = 64 << 20;
constexpr size_t kAlwaysKept = 2;
// A node with its facts, step, kernel and slots, or with a small constant.
constexpr int64_t kNodeBytes = 2 << 10;

// The key of some feeds is made by mixing each into that of those before it.
size_t Mix(size_t key, DType dtype, const Shape& shape) {
  return absl::HashOf(key, dtype, absl::Span<const int64_t>(shape.begin(), shape.rank()));
}

size_t KeyOf(const Graph& graph) {
  size_t key = 0;
  for (const Node* arg : graph.args) {
    // A request has just one plan if that takes any shape.
    if (!arg->outputs[0].shape) return 0;
    key = Mix(key, arg->outputs[0].dtype, *arg->outputs[0].shape);
  }
  return key;
}

// Calls `visit` with what identifies each constant and the size of its plain elements, and returns
// the number of nodes.
int64_t VisitConstants(const Graph& graph, absl::FunctionRef<void(const void*, size_t)> visit) {
  int64_t nodes = std::ssize(graph.nodes());
  for (const auto& node : graph.nodes()) {
    for (const auto& region : node->regions) nodes += VisitConstants(*region, visit);
    for (const Fact& output : node->outputs) {
      if (!output.is_constant()) continue;
      visit(output.weight ? output.weight.identity() : output.value.data(),
            output.value.valid() ? output.value.bytes() : 0);
    }
  }
  return nodes;
}

}  // namespace

bool Accepts(const Graph& graph, std::span<const Tensor> feeds) {
  return std::ranges::equal(graph.args, feeds, [](const Node* arg, const Tensor& feed) {
    const Fact& fact = arg->outputs[0];
    return fact.dtype == feed.dtype() && (!fact.shape || *fact.shape == feed.shape());
  });
}

PlanCache::PlanCache(Device& device)
    : idle_memory_(IdleMemory::Kind::kPlans, AllocatorsOf(device),
                   [this] { return GiveUpSome(); }) {}

void PlanCache::Reset(const Graph& common) {
  auto constants = std::make_shared<Constants>();
  VisitConstants(common, [&](const void* identity, size_t) { constants->insert(identity); });
  Entries evicted;
  const std::scoped_lock lock(mutex_);
  while (!entries_.empty()) Evict(entries_.begin(), evicted);
  common_constants_ = std::move(constants);
}

std::shared_ptr<const Plan> PlanCache::Find(std::span<const Tensor> feeds) {
  const std::scoped_lock lock(mutex_);
  if (entries_.empty()) return nullptr;
  if (Accepts(entries_.front().plan->graph(), feeds)) return entries_.front().plan;
  size_t key = 0;
  for (const Tensor& feed : feeds) key = Mix(key, feed.dtype(), feed.shape());
  const auto found = by_key_.find(key);
  if (found == by_key_.end() || !Accepts(found->second->plan->graph(), feeds)) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return entries_.front().plan;
}

void PlanCache::Add(std::shared_ptr<const Plan> plan) {
  Entries added;
  Entries evicted;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Constants> common = common_constants_;
  lock.unlock();
  Entry& entry = added.emplace_back();
  entry.bytes = kNodeBytes * VisitConstants(plan->graph(), [&](const void* identity, size_t bytes) {
                  if (bytes > kNodeBytes && (common == nullptr || !common->contains(identity)))
                    entry.constants.emplace_back(identity, bytes);
                });
  entry.key = KeyOf(plan->graph());
  entry.plan = std::move(plan);

  lock.lock();
  if (const auto same = by_key_.find(entry.key); same != by_key_.end())
    Evict(same->second, evicted);
  holders_.reserve(holders_.size() + entry.constants.size());
  by_key_.emplace(entry.key, added.begin());
  // Nothing fails from here on.
  bytes_ += entry.bytes;
  for (const Held& constant : entry.constants) {
    if (++holders_[constant] == 1) bytes_ += constant.second;
  }
  entries_.splice(entries_.begin(), added);
  while (entries_.size() > kMaxPlans || (entries_.size() > kAlwaysKept && bytes_ > kMaxBytes))
    Evict(std::prev(entries_.end()), evicted);
}

void PlanCache::Evict(Entries::iterator entry, Entries& evicted) {
  by_key_.erase(entry->key);
  bytes_ -= entry->bytes;
  for (const Held& constant : entry->constants) {
    const auto holders = holders_.find(constant);
    if (--holders->second > 0) continue;
    bytes_ -= constant.second;
    holders_.erase(holders);
  }
  evicted.splice(evicted.end(), entries_, entry);
}

bool PlanCache::GiveUpSome() {
  Entries evicted;
  const std::scoped_lock lock(mutex_);
  const auto idle = std::find_if(entries_.rbegin(), entries_.rend(),
                                 [](const Entry& entry) { return entry.plan.use_count() == 1; });
  if (idle == entries_.rend()) return false;
  Evict(std::prev(idle.base()), evicted);
  return true;
}

}  // namespace rillet
