#include "device/cpu_device.h"

#include <thread>

#include "graph/graph.h"
#include "graph/op.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : pool_(threads) {}

  const DeviceInfo& info() const override { return info_; }
  Allocator& allocator(const MemoryAttributes&) override { return CpuAllocator(); }
  ThreadPool& pool() override { return pool_; }
  Kernel Prepare(PrepareContext& context) override { return context.node().op->prepare(context); }
  void CopyToHost(const Tensor& from, Tensor& to) override {
    CopyElements(from, 0, to, 0, from.size());
  }
  void CopyFromHost(const Tensor& from, Tensor& to) override { CopyToHost(from, to); }
  void Synchronize() override {}

 private:
  const DeviceInfo info_{.type = "CPU", .name = "/job:localhost/replica:0/task:0/device:CPU:0"};
  ThreadPool pool_;
};

}  // namespace

std::shared_ptr<Device> OpenCpuDevice(const CpuDeviceOptions& options) {
  return std::make_shared<CpuDevice>(options.threads > 0
                                         ? options.threads
                                         : static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace rillet
