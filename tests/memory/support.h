#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "rillet/memory.h"

namespace rillet {

using testing::HasSubstr;

inline constexpr size_t kKiB = 1 << 10;
inline constexpr size_t kMiB = 1 << 20;

inline uintptr_t Address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Memory that faults when it is touched, as a device's would.
class UntouchableMemory final : public SubAllocator {
 public:
  explicit UntouchableMemory(std::vector<RegionVisitor> visitors = {}, size_t capacity = kNoLimit)
      : SubAllocator(7, std::move(visitors)), capacity_(capacity) {}

  std::atomic<size_t> held = 0;

 private:
  void* Obtain(size_t bytes, size_t alignment) override {
    if (bytes > capacity_ - held) return nullptr;
    void* base = pages_.Allocate(bytes, alignment).value();
    mprotect(base, bytes, PROT_NONE);
    held += bytes;
    return base;
  }
  void Release(void* base, size_t bytes) noexcept override {
    held -= bytes;
    pages_.Free(base, bytes);
  }

  const size_t capacity_;
  // With a visitor, every region has pages of its own.
  HostSubAllocator pages_{{.visitors = {RegionVisitor{}}}};
};

// Collects the memory faults reported while it lives.
class Faults {
 public:
  Faults() {
    messages.clear();
    SetMemoryFaultHandler([](const char* message) { messages.emplace_back(message); });
  }
  ~Faults() { SetMemoryFaultHandler(nullptr); }

  static inline std::vector<std::string> messages;
};

// Keeps `live` equal to the regions that are held.
inline RegionVisitor Watch(std::vector<MemoryRegion>& live) {
  return {
      .on_allocate = [&](const MemoryRegion& region) { return live.push_back(region), Status(); },
      .on_free = [&](const MemoryRegion& region) { EXPECT_EQ(std::erase(live, region), 1); }};
}

inline void OnThreads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

// For what a process settles once: runs the test again in a new one, where it calls `body`.
inline void InFreshProcess(const std::function<void()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    body();
    const testing::TestResult& result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) {
      std::cerr << result.GetTestPartResult(i) << "\n";
    }
    std::exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace rillet
