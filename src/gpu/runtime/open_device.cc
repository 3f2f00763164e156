#include "gpu/runtime/open_device.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "gpu/runtime/gpu_device.h"
#include "gpu/runtime/platform.h"

namespace rillet {
namespace {

std::shared_ptr<Device> OpenGpu(const GpuOptions& options, int index, bool unified,
                                const CpuDeviceOptions& cpu, bool tf32) {
  const char* words = std::getenv("RILLET_GPU_MEMORY");
  gpu::MemoryMode mode = gpu::MemoryMode::Parse(words != nullptr ? words : "");
  mode.unified |= unified;
  std::shared_ptr<Device> host = OpenCpuDevice(cpu);
  return std::make_shared<gpu::GpuDevice>(gpu::Platform::Default().Open(options, index, mode),
                                          std::move(host), tf32);
}

GpuOptions OptionsOf(const SessionConfig& config) {
  return {config.visible_gpus, config.gpu_memory_fraction, config.virtual_gpu_mib};
}

bool UsesGpu(const SessionConfig& config) {
  const bool names_gpus = config.gpu_count
                              ? *config.gpu_count > 0
                              : !config.visible_gpus.empty() || !config.virtual_gpu_mib.empty();
  return names_gpus && Guard(FindGpuCards).status().code() != Code::kUnavailable;
}

}  // namespace

std::shared_ptr<Device> OpenDevice(std::string_view name, const CpuDeviceOptions& cpu, bool tf32) {
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower == "cpu" || lower == "cpu:0") return OpenCpuDevice(cpu);
  std::string_view number = lower;
  int index = 0;
  Require(lower == "gpu" || (absl::ConsumePrefix(&number, "gpu:") &&
                             absl::SimpleAtoi(number, &index) && index >= 0),
          "there is no device '", name, "'; the choices are cpu, gpu and gpu:N");
  return OpenGpu({}, index, /*unified=*/false, cpu, tf32);
}

std::shared_ptr<Device> OpenDevice(const SessionConfig& config, const CpuDeviceOptions& cpu) {
  if (!UsesGpu(config)) return OpenCpuDevice(cpu);
  return OpenGpu(OptionsOf(config), 0, config.gpu_unified_memory, cpu, /*tf32=*/false);
}

std::vector<DeviceInfo> ListDevices(const SessionConfig& config) {
  std::vector<DeviceInfo> devices = {OpenCpuDevice({.threads = 1})->info()};
  if (!UsesGpu(config)) return devices;
  GpuIdMap ids;
  for (LogicalGpu& gpu : LayOutGpus(FindGpuCards(), OptionsOf(config), ids)) {
    if (!config.gpu_count || gpu.info.index < *config.gpu_count)
      devices.push_back(std::move(gpu.info));
  }
  return devices;
}

std::vector<GpuCard> FindGpuCards() { return gpu::Platform::Default().Cards(); }

}  // namespace rillet
