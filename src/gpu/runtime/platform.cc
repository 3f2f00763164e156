#include "gpu/runtime/platform.h"

#include <algorithm>

#include "base/fork.h"
#include "gpu/abi/outcome.h"
#include "gpu/runtime/plugin.h"
#include "rillet/gpu.h"

namespace rillet {
namespace gpu {

Platform& Platform::Default() {
  static auto& platform = *new Platform(nullptr);
  return platform;
}

Backend& Platform::backend() {
  const std::scoped_lock lock(mutex_);
  if (backend_ == nullptr) backend_ = &LoadPlugin(FindPlugin());
  return *backend_;
}

std::vector<GpuCard> Platform::Cards() {
  const ForkGuard fork_guard;
  Backend& driver = backend();
  const int count = driver.card_count();
  if (count == 0) Fail(Code::kUnavailable, "cannot use a GPU: the driver finds no card");
  std::vector<GpuCard> cards;
  for (int id = 0; id < count; ++id) {
    CardInfo info;
    Check(driver.Describe(id, &info), "describe a GPU");
    GpuCard& card = cards.emplace_back(absl::StrCat(info.name, ", sm_", info.compute_major,
                                                    info.compute_minor, ", ", info.pci_bus_id),
                                       info.memory_bytes, info.numa_node);
    for (int peer = 0; peer < std::min(count, 64); ++peer) {
      if ((info.peers >> peer & 1) != 0) card.peers.push_back(DriverGpuId{peer});
    }
  }
  return cards;
}

std::shared_ptr<Gpu> Platform::Open(const GpuOptions& options, int index, MemoryMode mode) {
  const ForkGuard fork_guard;
  const std::vector<GpuCard> cards = Cards();
  const std::vector<LogicalGpu> gpus = LayOutGpus(cards, options, ids_);
  if (index >= std::ssize(gpus)) {
    Fail(Code::kNotFound, "there is no gpu:", index, "; the choices are gpu:0",
         gpus.size() > 1 ? absl::StrCat(" to gpu:", gpus.size() - 1) : "", " and cpu");
  }
  const LogicalGpu& layout = gpus[index];
  mode.unified |= options.memory_fraction > 1;

  const std::scoped_lock lock(mutex_);
  std::erase_if(open_, [](const auto& gpu) { return gpu.expired(); });
  for (const auto& entry : open_) {
    std::shared_ptr<Gpu> gpu = entry.lock();
    if (gpu && gpu->layout().info.index == index &&
        gpu->layout().info.memory_limit == layout.info.memory_limit && gpu->mode() == mode)
      return gpu;
  }
  auto gpu = std::make_shared<Gpu>(*backend_, layout, mode, visitors_);
  open_.push_back(gpu);
  opened_any_ = true;
  return gpu;
}

void Platform::AddVisitor(MemoryKind kind, RegionVisitor visitor) {
  const ForkGuard fork_guard;
  const std::scoped_lock lock(mutex_);
  if (opened_any_)
    Fail(Code::kFailedPrecondition, "a visitor must be added before any GPU is opened");
  visitors_.at(static_cast<size_t>(kind)).push_back(std::move(visitor));
}

}  // namespace gpu

Status AddGpuVisitor(GpuMemory memory, RegionVisitor visitor) {
  using enum gpu::MemoryKind;
  const gpu::MemoryKind kind = memory == GpuMemory::kDevice    ? kDevice
                               : memory == GpuMemory::kUnified ? kUnified
                                                               : kPinned;
  return Guard([&] { gpu::Platform::Default().AddVisitor(kind, std::move(visitor)); });
}

}  // namespace rillet
