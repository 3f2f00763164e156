#include "gpu/runtime/gpu_layout.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"

namespace rillet {
namespace {

constexpr size_t kMiB = 1 << 20;

// Cards 0 and 2 reach each other. Card 1 reaches 0, but not the reverse.
std::vector<LogicalGpu> LayOut(const GpuOptions& options, GpuIdMap&& ids = {}) {
  const std::vector<GpuCard> cards = {{"a", 1000 * kMiB, -1, {DriverGpuId{2}}},
                                      {"b", 1000 * kMiB, 0, {DriverGpuId{0}}},
                                      {"c", 2000 * kMiB, 1, {DriverGpuId{0}}}};
  return LayOutGpus(cards, options, ids);
}

TEST(GpuIdMap, PairsMayRepeatButNotChange) {
  GpuIdMap ids;
  for (const int logical : {0, 1, 0}) ids.Add(LogicalGpuId{logical}, DriverGpuId{3});
  EXPECT_EQ(Guard([&] { ids.Add(LogicalGpuId{1}, DriverGpuId{0}); }).code(), Code::kAlreadyExists);
  EXPECT_EQ(ids.Find(LogicalGpuId{1}), DriverGpuId{3});
  EXPECT_EQ(Guard([&] { ids.Find(LogicalGpuId{2}); }).code(), Code::kNotFound);
}

TEST(GpuLayout, ByDefaultEachCardIsOneDevice) {
  const auto gpus = LayOut({.memory_fraction = 0.5});
  ASSERT_EQ(gpus.size(), 3);
  EXPECT_EQ(gpus[2].info.name, "/job:localhost/replica:0/task:0/device:GPU:2");
  EXPECT_EQ(gpus[2].info.memory_limit, 1000 * kMiB);
  EXPECT_EQ(gpus[0].info.locality.bus_id(), 1);
  EXPECT_EQ(gpus[2].info.locality.bus_id(), 2);
  EXPECT_TRUE(gpus[1].info.locality.links.empty());
}

TEST(GpuLayout, TheVisibleListOrdersCardsAndVirtualDevicesSplitThem) {
  const auto gpus = LayOut({.visible = "2, 0", .virtual_mib = {{123, 456}, {}}});
  ASSERT_EQ(gpus.size(), 3);
  EXPECT_EQ(gpus[1].driver, DriverGpuId{2});
  EXPECT_EQ(gpus[1].info.memory_limit, 456 * kMiB);
  EXPECT_EQ(gpus[2].driver, DriverGpuId{0});
  EXPECT_EQ(gpus[2].info.memory_limit, 1000 * kMiB);
  EXPECT_EQ(gpus[0].info.locality.links, (std::vector<DeviceLink>{{1, 1000}, {2, 1}}));
}

TEST(GpuLayout, RefusesInvalidOptions) {
  const std::vector<std::pair<GpuOptions, const char*>> cases = {
      {{.visible = "0,x"}, "holds 'x'"},
      {{.visible = "1,1"}, "card 1 twice"},
      {{.visible = "3"}, "there are 3 card(s)"},
      {{.visible = "-1"}, "names card -1"},
      {{.memory_fraction = NAN}, "fraction must be"},
      {{"0", 0.5, {{100}}}, "not both"},
      {{"0,1", 0, {{100}}}, "one for each"},
      {{"0", 0, {{0}}}, "above 0 MiB"},
      {{"0", 0, {{600, 600}}}, "but it has 1000"}};
  for (const auto& [options, cause] : cases) {
    const Status status = Guard([&] { LayOut(options); });
    EXPECT_NE(status.message().find(cause), std::string::npos) << status.message();
  }
}

}  // namespace
}  // namespace rillet
