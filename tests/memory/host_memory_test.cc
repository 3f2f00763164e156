// Sub-allocators and their visitors, the registry, and the process's allocators.
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <typeinfo>

#include "memory/system_allocator.h"
#include "tests/memory/support.h"

namespace rillet {
namespace {

TEST(SubAllocator, AFailingVisitorUndoesTheRegion) {
  for (const bool throws : {false, true}) {
    std::string log;
    const auto visitor = [&](const std::string& name, bool fails) {
      return RegionVisitor{[&log, name, fails, throws](const MemoryRegion& region) {
                             EXPECT_EQ(region.index, 7);
                             log += "+" + name;
                             if (fails && throws) throw std::runtime_error("no card");
                             return fails ? Status(Code::kUnavailable, "no card") : Status();
                           },
                           [&log, name](const MemoryRegion&) { log += "-" + name; }};
    };
    UntouchableMemory source(
        {visitor("a", false), visitor("b", false), visitor("c", true), visitor("d", false)});
    EXPECT_THAT(source.Allocate(4096, 64).status().message(), HasSubstr("no card"));
    EXPECT_EQ(log, "+a+b+c-b-a");
    EXPECT_EQ(source.held, 0);
  }
}

TEST(HostMemory, BlocksAreAlignedAndWritable) {
  HostSubAllocator source;
  for (const size_t bytes : {size_t{1}, 5000 + kKiB, 200 * kKiB + 1, 3 * kMiB}) {
    for (size_t alignment = 1; alignment <= 16 * kMiB; alignment *= 16) {
      void* region = source.Allocate(bytes, alignment).value();
      void* block = CpuAllocator().Allocate(bytes, alignment);
      for (void* pointer : {region, block}) {
        EXPECT_EQ(Address(pointer) % alignment, 0);
        std::memset(pointer, 1, bytes);
      }
      source.Free(region, bytes);
      CpuAllocator().Deallocate(block);
    }
  }
  EXPECT_EQ(CpuAllocator().Allocate(0), nullptr);
  EXPECT_FALSE(source.Allocate(SIZE_MAX, 64).ok());
  EXPECT_FALSE(source.Allocate(64, 48).ok());
  EXPECT_THAT(HostSubAllocator({.numa_node = 999}).Allocate(64, 64).status().message(),
              HasSubstr("there is no NUMA node 999; this machine has: "));
}

TEST(HostMemory, ByDefaultThereIsNoExtraLayer) {
  InFreshProcess([] {
    unsetenv("RILLET_MEMORY_DEBUG");
    EXPECT_NE(dynamic_cast<SystemAllocator*>(&CpuAllocator()), nullptr);
    EXPECT_EQ(&HostAllocator({.nic_compatible = true}), &CpuAllocator());
    EXPECT_EQ(AddHostVisitor({}).code(), Code::kFailedPrecondition);
    EXPECT_EQ(AddHostVisitor({}, VisitedMemory::kNicCompatible).code(), Code::kFailedPrecondition);
    EXPECT_TRUE(AddHostVisitor({}, VisitedMemory::kGpuCompatible).ok());
    EXPECT_EQ(RegisterAllocatorFactory({.name = "late"}).code(), Code::kFailedPrecondition);
  });
}

TEST(HostMemory, VisitorsSeeEveryRegionOfTheirKind) {
  InFreshProcess([] {
    std::vector<MemoryRegion> all;
    std::vector<MemoryRegion> nic;
    ASSERT_TRUE(AddHostVisitor(Watch(all)).ok());
    ASSERT_TRUE(AddHostVisitor(Watch(nic), VisitedMemory::kNicCompatible).ok());
    CpuAllocator().Deallocate(CpuAllocator().Allocate(10));
    EXPECT_EQ(all.size(), 1);
    EXPECT_EQ(nic.size(), 0);
    Allocator& registered = HostAllocator({.numa_node = 0, .nic_compatible = true});
    registered.Deallocate(registered.Allocate(10));
    ASSERT_EQ(all.size(), 2);
    EXPECT_EQ(nic, std::vector{all[1]});
    EXPECT_EQ(all[0].index, kAnyNumaNode);
    EXPECT_EQ(all[1].index, 0);
    ReleaseFreeHostMemory();
    EXPECT_EQ(all.size() + nic.size(), 0);
  });
}

TEST(HostMemory, OneSettingSwitchesTheWrappersOn) {
  InFreshProcess([] {
    setenv("RILLET_MEMORY_DEBUG", "all", 1);
    const Faults faults;
    auto* block = static_cast<float*>(CpuAllocator().Allocate(8));
    EXPECT_TRUE(std::isnan(block[1]));
    EXPECT_EQ(CpuAllocator().Stats().value().bytes_in_use, 8);
    block[2] = 0;
    CpuAllocator().Deallocate(block);
    ASSERT_EQ(Faults::messages.size(), 1);
    EXPECT_THAT(Faults::messages[0], HasSubstr("past the end"));
  });
}

AllocatorFactory Factory(const std::string& name, int priority, bool numa, std::string& used) {
  return {name, priority,
          [&used, name] { return used = name, std::make_unique<SystemAllocator>(); },
          [&used, name](int, const std::vector<RegionVisitor>&) {
            return used = name, std::make_unique<HostSubAllocator>();
          },
          numa};
}

TEST(Registry, TheHighestWinsButNumaAwareSubAllocatorsComeFirst) {
  AllocatorRegistry registry;
  std::string used;
  EXPECT_EQ(registry.MakeAllocator(), nullptr);
  ASSERT_TRUE(registry.Add(Factory("low", 1, true, used)).ok());
  ASSERT_TRUE(registry.Add(Factory("high", 9, false, used)).ok());
  ASSERT_TRUE(registry.Add(Factory("middle", 5, true, used)).ok());
  EXPECT_EQ(registry.Add(Factory("high", 9, false, used)).code(), Code::kAlreadyExists);
  registry.MakeAllocator();
  EXPECT_EQ(used, "high");
  registry.MakeSubAllocator(0, {});
  EXPECT_EQ(used, "middle");
}

TEST(Registry, AFactoryCanReplaceTheDefault) {
  InFreshProcess([] {
    std::string used;
    ASSERT_TRUE(RegisterAllocatorFactory(Factory("mine", 101, false, used)).ok());
    CpuAllocator();
    EXPECT_EQ(used, "mine");
  });
}

}  // namespace
}  // namespace rillet
