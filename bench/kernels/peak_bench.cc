// Measures what bounds any kernel on this machine: peak_bench [THREADS]
//
// Multiply-adds in registers, and reading memory that is not in cache. It shows the best of several
// tries, since nothing can be quicker than the hardware.
#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>

#include "base/thread_pool.h"
#include "bench/kernels/peaks.h"
#include "cpu/instruction_set.h"

namespace rillet {

void MeasurePeaks(int threads) {
  constexpr size_t kFloats = 32 << 20;
  cpu::CapInstructionSet();
  ThreadPool pool(threads);
  const auto floats = hwy::AllocateAligned<float>(threads * kFloats);
  std::fill_n(floats.get(), threads * kFloats, 0.5F);
  const auto best_rate = [&](auto work) {
    double best = 0;
    for (int round = 0; round < 30; ++round) {
      std::atomic<double> done = 0;
      const auto start = std::chrono::steady_clock::now();
      pool.Run(threads, [&](int thread) { done += work(&floats[thread * kFloats]); });
      const std::chrono::duration<double, std::nano> time =
          std::chrono::steady_clock::now() - start;
      best = std::max(best, done / time.count());
    }
    return best;
  };
  std::printf("%.0f GFLOP/s\n", best_rate([](float*) { return cpu::MultiplyInRegisters(); }));
  std::printf("%.1f GB/s from memory\n",
              best_rate([](float* own) { return cpu::ReadMemory(own, kFloats); }));
}

}  // namespace rillet

int main(int argc, char** argv) { rillet::MeasurePeaks(argc > 1 ? std::stoi(argv[1]) : 1); }
