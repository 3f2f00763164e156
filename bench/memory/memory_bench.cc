// memory_bench speed PEER            times the allocators beside those of the library PEER
// memory_bench traces PEER FILE...   replays lines of "BLOCK BYTES", where 0 bytes frees the block
// memory_bench plan SECONDS FILE...  prints the planner's height over the bound, and its time
// Each prints rows of tab-separated figures, which tools/dev/bench_memory.py sets beside targets.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <latch>
#include <map>
#include <thread>

#include "base/error.h"
#include "contender.h"
#include "rillet/memory.h"

namespace rillet::bench {
namespace {

using Sizes = std::span<const size_t>;
using Clock = std::chrono::steady_clock;

constexpr size_t kGiB = size_t{1} << 30;
constexpr int kRounds = 9;
constexpr int kPairs = 200'000;
// The sizes of TensorFlow's own benchmarks. Threads use the first eight of the cycle.
constexpr std::array<size_t, 10> kCycle = {256,     4096,     16384,     524288,     512,
                                           1048576, 10485760, 104857600, 1048576000, 2048576000};
constexpr std::array<size_t, 7> kDelayed = {256, 4096, 16384, 4096, 512, 1024, 1024};

template <class Allocator>
class Ours final : public Contender {
 public:
  template <class Options>
  explicit Ours(const Options& options)
      : allocator_(std::make_unique<HostSubAllocator>(), options) {}

  void* Allocate(size_t bytes) override { return allocator_.Allocate(bytes); }
  void Deallocate(void* pointer) override { allocator_.Deallocate(pointer); }
  size_t PeakBytesInUse() override { return allocator_.Stats()->peak_bytes_in_use; }

 private:
  Allocator allocator_;
};

Contender* MakeOurs(Kind kind, size_t limit) {
  if (kind == Kind::kPool) return new Ours<PoolAllocator>(PoolOptions{.capacity = limit});
  return new Ours<BfcAllocator>(BfcOptions{.limit = limit, .grow = kind == Kind::kGrowingArena});
}

// Rillet's, then TensorFlow's.
std::array<MakeContender, 2> Makers(const char* peer) {
  void* library = dlopen(peer, RTLD_LAZY);
  void* make = library != nullptr ? dlsym(library, "MakeTensorFlowContender") : nullptr;
  if (make == nullptr) Fail(Code::kNotFound, dlerror());
  return {MakeOurs, reinterpret_cast<MakeContender>(make)};
}

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double ThreadSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Pattern {
  const char* name;
  Kind kind;
  Sizes sizes;
  // A block is freed just before the allocation this many after its own; 1 frees it at once.
  size_t delay = 1;
  int threads = 1;
};

void Work(Contender& contender, const Pattern& pattern, int pairs) {
  std::vector<void*> held(pattern.delay);
  for (size_t slot = 0, size = 0; pairs > 0; --pairs) {
    if (held[slot] != nullptr) contender.Deallocate(held[slot]);
    held[slot] = contender.Allocate(pattern.sizes[size]);
    Require(held[slot] != nullptr, "an allocation failed");
    if (++slot == held.size()) slot = 0;
    if (++size == pattern.sizes.size()) size = 0;
  }
  for (void* block : held) contender.Deallocate(block);
}

// One thread is timed by its CPU time; several by the clock, over all their pairs together.
double NanosecondsPerPair(Contender& contender, const Pattern& pattern) {
  if (pattern.threads == 1) {
    const double start = ThreadSeconds();
    Work(contender, pattern, kPairs);
    return (ThreadSeconds() - start) * 1e9 / kPairs;
  }
  const int pairs = 4 * kPairs / pattern.threads;
  std::latch ready(pattern.threads + 1);
  std::vector<std::jthread> threads(pattern.threads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      ready.arrive_and_wait();
      Work(contender, pattern, pairs);
    });
  }
  const auto start = Clock::now();
  ready.count_down();
  threads.clear();
  return SecondsSince(start) * 1e9 / (pairs * pattern.threads);
}

double ResidentKiB() {
  double total = 0;
  double resident = 0;
  double shared = 0;
  std::ifstream("/proc/self/statm") >> total >> resident >> shared;
  return (resident - shared) * sysconf(_SC_PAGESIZE) / 1024;
}

// From construction to the first block, which reserves the whole arena.
void MeasureStart(const std::array<MakeContender, 2>& makers) {
  std::array<double, 2> kib{};
  std::array<std::vector<double>, 2> milliseconds;
  for (size_t side = 0; side < 2; ++side) {
    for (int round = 0; round < 3; ++round) {
      const double before = ResidentKiB();
      const double start = ThreadSeconds();
      const std::unique_ptr<Contender> arena(makers[side](Kind::kArena, 8 * kGiB));
      Require(arena->Allocate(1) != nullptr, "cannot reserve 8 GiB");
      milliseconds[side].push_back((ThreadSeconds() - start) * 1e3);
      kib[side] = std::max(kib[side], ResidentKiB() - before);
    }
  }
  std::printf("8 GiB arena, host KiB\t%g\t%g\n", kib[0], kib[1]);
  std::printf("8 GiB arena, ms\t%g\t%g\n", Median(milliseconds[0]), Median(milliseconds[1]));
}

void MeasureSpeed(const std::array<MakeContender, 2>& makers) {
  const Sizes eight = Sizes(kCycle).first(8);
  for (const Pattern& pattern :
       std::initializer_list<Pattern>{{"BFC, size cycle", Kind::kArena, kCycle},
                                      {"BFC, size cycle, growing", Kind::kGrowingArena, kCycle},
                                      {"BFC, delayed by 1", Kind::kArena, kDelayed},
                                      {"BFC, delayed by 10", Kind::kArena, kDelayed, 10},
                                      {"BFC, delayed by 100", Kind::kArena, kDelayed, 100},
                                      {"BFC, delayed by 1000", Kind::kArena, kDelayed, 1000},
                                      {"BFC, 4 threads", Kind::kArena, eight, 1, 4},
                                      {"BFC, 16 threads", Kind::kArena, eight, 1, 16},
                                      {"Pool, size cycle", Kind::kPool, eight},
                                      {"Pool, delayed by 100", Kind::kPool, kDelayed, 100},
                                      {"Pool, 4 threads", Kind::kPool, eight, 1, 4}}) {
    const size_t limit = pattern.kind == Kind::kPool ? 100 : 8 * kGiB;
    std::array<std::unique_ptr<Contender>, 2> contenders;
    std::array<std::vector<double>, 2> times;
    for (size_t side = 0; side < 2; ++side) {
      contenders[side].reset(makers[side](pattern.kind, limit));
      Work(*contenders[side], pattern, kPairs / 10);
    }
    for (int turn = 0; turn < 2 * kRounds; ++turn) {
      times[turn % 2].push_back(NanosecondsPerPair(*contenders[turn % 2], pattern));
    }
    std::printf("%s\t%g\t%g\n", pattern.name, Median(times[0]), Median(times[1]));
    std::fflush(stdout);
  }
}

// Prints the peak of bytes in use, and the highest offset that was reached in one reservation.
void Replay(MakeContender make, const char* file) {
  const std::unique_ptr<Contender> arena(make(Kind::kArena, 2 * kGiB));
  std::map<uint64_t, char*> blocks;
  char* base = nullptr;
  size_t top = 0;
  std::ifstream trace(file);
  for (size_t number = 0, bytes = 0; trace >> number >> bytes;) {
    if (bytes == 0) {
      arena->Deallocate(blocks.extract(number).mapped());
      continue;
    }
    char* block = blocks[number] = static_cast<char*>(arena->Allocate(bytes));
    Require(block != nullptr, file, " needs more than the arena has");
    if (base == nullptr) base = block;
    top = std::max(top, block - base + bytes);
  }
  for (const auto& [number, block] : blocks) arena->Deallocate(block);
  std::printf("\t%zu\t%zu", arena->PeakBytesInUse(), top);
}

void Plan(double seconds, const char* file) {
  std::vector<BufferLife> buffers;
  std::ifstream rows(file);
  rows.ignore(100, '\n');
  char comma = 0;
  for (BufferLife buffer;
       rows.ignore(100, ',') >> buffer.lower >> comma >> buffer.upper >> comma >> buffer.size;) {
    buffers.push_back(buffer);
  }
  Require(!buffers.empty(), file, " lists no buffer");
  const double start = ThreadSeconds();
  const OffsetPlan plan = PlanOffsets(buffers, std::chrono::duration<double>(seconds));
  std::printf("\t%zu\t%g\t%g", buffers.size(),
              static_cast<double>(plan.height) / static_cast<double>(plan.live_bytes),
              (ThreadSeconds() - start) * 1e3);
}

void Main(std::span<char*> words) {
  Require(words.size() >= 2, "usage: memory_bench speed|traces|plan ...");
  const std::string_view mode = words[0];
  if (mode == "speed") {
    MeasureStart(Makers(words[1]));
    return MeasureSpeed(Makers(words[1]));
  }
  for (const char* file : words.subspan(2)) {
    std::printf("%s", file);
    if (mode == "plan") {
      Plan(std::stod(words[1]), file);
    } else {
      for (const MakeContender make : Makers(words[1])) Replay(make, file);
    }
    std::printf("\n");
  }
}

}  // namespace
}  // namespace rillet::bench

int main(int count, char** words) {
  const auto status = rillet::Guard([&] { rillet::bench::Main({words + 1, words + count}); });
  if (!status.ok()) std::fprintf(stderr, "memory_bench: %s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
