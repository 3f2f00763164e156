// Rillet's side of the GPU benchmark, which benchmark.py runs. Each mode prints a line of numbers.
//
//   gpu_bench compare MODEL INPUT RTOL ATOL   the worst difference from the CPU, in tolerances
//   gpu_bench time MODEL INPUT PRECISION SECONDS   the median seconds of a run
//   gpu_bench arena   seconds to free and allocate: the arena, then cudaMallocAsync
#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <functional>
#include <iostream>
#include <random>

#include "base/error.h"
#include "formats/file.h"
#include "formats/npy.h"
#include "gpu/runtime/lane.h"
#include "gpu/runtime/platform.h"
#include "rillet/rillet.h"

namespace rillet {
namespace {

double MedianSeconds(double seconds, const std::function<void()>& run) {
  using Clock = std::chrono::steady_clock;
  for (int i = 0; i < 10; ++i) run();
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::duration<double>(seconds);
       times.empty() || Clock::now() < end;) {
    const auto start = Clock::now();
    run();
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// A model of one input and one output.
std::function<Tensor(const Tensor&)> Load(const std::string& path, const LoadOptions& options) {
  const Model model = Model::Load(path, options).value();
  return [model, name = model.FindSignature().value().inputs.front().key](const Tensor& x) {
    return model.Run({{name, x}}).value().begin()->second;
  };
}

// `count` different examples, made by rotating one.
Tensor BatchOf(const Tensor& example, int64_t count) {
  Shape shape = example.shape();
  shape[0] = count;
  Tensor batch(DType::kFloat32, shape);
  const std::span<const float> x = example.values<float>();
  for (int64_t i = 0; i < count; ++i) {
    std::ranges::rotate_copy(x, x.begin() + i * example.size() / count,
                             batch.data<float>() + i * example.size());
  }
  return batch;
}

void Compare(const std::string& path, const Tensor& example, double rtol, double atol) {
  const auto cpu = Load(path, {}), gpu = Load(path, {.device = "gpu"});
  double worst = 0;
  for (const int64_t count : {1, 3}) {
    const Tensor x = BatchOf(example, count);
    const Tensor expected = cpu(x), actual = gpu(x);
    Require(actual.shape() == expected.shape(), "the GPU's output has another shape");
    for (int64_t i = 0; i < expected.size(); ++i) {
      const double wanted = expected.data<float>()[i];
      const double off = std::abs(actual.data<float>()[i] - wanted);
      Require(std::isfinite(off), "an output is not finite");
      worst = std::max(worst, off / (atol + rtol * std::abs(wanted)));
    }
    // Later runs replay a captured graph, which must follow its input.
    for (int run = 0; run < 3; ++run) {
      const Tensor other = gpu(Tensor::Zeros(x.dtype(), x.shape()));
      Require(std::memcmp(other.data(), actual.data(), actual.bytes()) != 0,
              "the output does not depend on the input");
      Require(std::memcmp(gpu(x).data(), actual.data(), actual.bytes()) == 0,
              "two runs gave different bits");
    }
  }
  std::cout << worst << '\n';
}

// 64 blocks of 256 bytes to 4 MiB are live, and a random one is replaced. The stream is waited for
// after every 256, as it is at the end of a run.
double ChurnSeconds(const std::function<void*(size_t)>& allocate,
                    const std::function<void(void*)>& free, const std::function<void()>& wait) {
  constexpr int kSteps = 256;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): both sides get one sequence.
  std::vector<std::pair<size_t, size_t>> steps(16 * kSteps);
  std::vector<void*> live(64);
  for (auto& [slot, bytes] : steps) {
    slot = random() % live.size();
    bytes = static_cast<size_t>(std::exp2(std::uniform_real_distribution(8.0, 22.0)(random)));
  }
  for (void*& block : live) block = allocate(256);
  const double seconds = MedianSeconds(0.5, [&] {
    for (size_t i = 0; i < steps.size(); ++i) {
      void*& block = live[steps[i].first];
      free(block);
      block = allocate(steps[i].second);
      Require(block != nullptr, "out of memory");
      if ((i + 1) % kSteps == 0) wait();
    }
  });
  std::ranges::for_each(live, free);
  wait();
  return seconds / static_cast<double>(steps.size());
}

void Check(cudaError_t status) {
  if (status != cudaSuccess) Fail(Code::kInternal, cudaGetErrorString(status));
}

// Both sides free in stream order, and keep what is freed.
void Arena() {
  const std::shared_ptr<gpu::Gpu> gpu = gpu::Platform::Default().Open({}, 0, {});
  const auto lane = std::make_shared<gpu::Lane>(*gpu);
  const gpu::Lane::Scope scope(*lane);
  Allocator& arena = gpu->memory();
  std::cout << ChurnSeconds([&](size_t bytes) { return arena.Allocate(bytes); },
                            [&](void* block) { arena.Deallocate(block); },
                            [&] {
                              lane->stream();
                              lane->Wait();
                            });

  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  cudaMemPool_t pool = nullptr;
  Check(cudaDeviceGetDefaultMemPool(&pool, 0));
  uint64_t keep = UINT64_MAX;
  Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  const auto allocate = [&](size_t bytes) {
    void* block = nullptr;
    Check(cudaMallocAsync(&block, bytes, stream));
    return block;
  };
  std::cout << ' '
            << ChurnSeconds(
                   allocate, [&](void* block) { Check(cudaFreeAsync(block, stream)); },
                   [&] { Check(cudaStreamSynchronize(stream)); })
            << '\n';
}

void Main(const std::vector<std::string>& words) {
  if (words == std::vector<std::string>{"arena"}) return Arena();
  Require(words.size() == 5 && (words[0] == "compare" || words[0] == "time"),
          "the modes are compare, time and arena; see the top of bench/gpu/gpu_bench.cc");
  const Tensor x = ReadNpy(ReadFile(words[2]));
  if (words[0] == "compare") return Compare(words[1], x, std::stod(words[3]), std::stod(words[4]));
  const auto run = Load(words[1], {.device = "gpu", .tf32 = words[3] == "tf32"});
  std::cout << MedianSeconds(std::stod(words[4]), [&] { run(x); }) << '\n';
}

}  // namespace
}  // namespace rillet

int main(int count, char** words) {
  const rillet::Status status = rillet::Guard([&] { rillet::Main({words + 1, words + count}); });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
