// record_memory trace CASE  prints every allocation and free of a model case, run node by node
// record_memory arena CASE  prints the buffers of its first run's plan, as `rillet pack` reads them
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "base/error.h"
#include "device/cpu_device.h"
#include "formats/file.h"
#include "formats/model_files.h"
#include "formats/npy.h"
#include "rillet/memory/wrappers.h"
#include "session/session.h"

namespace rillet::bench {
namespace {

using Json = nlohmann::json;
using Strings = std::vector<std::string>;

class RecordingDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return cpu_->info(); }
  TrackingAllocator& allocator(const MemoryAttributes&) override { return tracker_; }
  ThreadPool& pool() override { return cpu_->pool(); }
  Kernel Prepare(PrepareContext& context) override { return cpu_->Prepare(context); }
  void CopyToHost(const Tensor& from, Tensor& to) override { cpu_->CopyToHost(from, to); }
  void CopyFromHost(const Tensor& from, Tensor& to) override { cpu_->CopyFromHost(from, to); }
  void Synchronize() override {}

 private:
  const std::shared_ptr<Device> cpu_ = OpenCpuDevice({.threads = 1});
  TrackingAllocator tracker_{CpuAllocator(), {.record_events = true}};
};

Tensor ReadFeed(const std::string& path) {
  if (path.ends_with(".npy")) return ReadNpy(ReadFile(path));
  const Json feed = Json::parse(ReadFile(path));
  Tensor tensor(DType::kString, Shape(feed.at("shape").get<std::vector<int64_t>>()));
  for (size_t i = 0; std::string& text : tensor.values<std::string>()) {
    absl::Base64Unescape(feed.at("base64").at(i++).get<std::string>(), &text);
  }
  return tensor;
}

void Record(bool trace, const std::string& folder) {
  const Json spec = Json::parse(ReadFile(folder + "/case.json"));
  const std::string checkpoint = spec.value("checkpoint", "");
  ModelFiles files = ReadModel(folder + "/" + spec.value("model", ""),
                               {.tags = spec.value("tags", Strings()),
                                .checkpoint = checkpoint.empty() ? "" : folder + "/" + checkpoint});
  const auto graph = std::make_shared<SharedGraph>();
  graph->source = std::move(files.graph);
  const auto device = std::make_shared<RecordingDevice>();
  Session session(graph, {device, {.readable_folders = {files.folder}}, !trace});
  session.Initialize(files);

  for (const Json& run : spec.at("runs")) {
    Request request{.targets = run.at("targets")};
    for (const auto& fetch : run.at("fetches").items()) request.fetches.push_back(fetch.key());
    std::vector<Tensor> feeds;
    for (const auto& feed : run.at("feeds").items()) {
      request.feeds.push_back(feed.key());
      feeds.push_back(ReadFeed(folder + "/" + feed.value().get<std::string>()));
    }
    if (!trace) {
      std::cout << "id,lower,upper,size\n";
      for (int id = 0; const BufferLife& life : session.ArenaBuffers(request, feeds)) {
        std::cout << id++ << ',' << life.lower << ',' << life.upper << ',' << life.size << '\n';
      }
      return;
    }
    session.Run(request, feeds);
  }
  for (const AllocationEvent& event : device->allocator({}).TakeEvents()) {
    std::cout << event.block << ' ' << (event.freed ? 0 : event.bytes) << '\n';
  }
}

}  // namespace
}  // namespace rillet::bench

int main(int count, char** words) {
  const rillet::Status status = rillet::Guard([&] {
    rillet::Require(count == 3, "usage: record_memory trace|arena CASE");
    rillet::bench::Record(words[1] == std::string_view("trace"), words[2]);
  });
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
