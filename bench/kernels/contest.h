// Times the ways to compute one layer against each other.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace rillet::cpu {

class Contest {
 public:
  static constexpr int kRounds = 21;

  // oneDNN's method, if it has one, comes first.
  void Add(std::string name, std::function<void()> run) {
    methods_.push_back({std::move(name), std::move(run)});
  }

  // The methods take turns of so many calls. It prints the best call of each, and starts anew.
  void Decide(const std::string& chosen, int64_t calls = 1) {
    for (int round = 0; round < kRounds; ++round) {
      for (Method& method : methods_) {
        const auto start = std::chrono::steady_clock::now();
        for (int64_t call = 0; call < calls; ++call) method.run();
        method.times.emplace_back(std::chrono::steady_clock::now() - start);
      }
    }
    double reference = 0;
    for (Method& method : methods_) {
      const double best = std::ranges::min(method.times).count() / static_cast<double>(calls);
      // oneDNN's names end in an instruction set.
      const bool ours = method.name.find(':') == std::string::npos;
      if (!ours) reference = best;
      if (ours && reference > 0 && method.name == chosen)
        gains_[chosen].push_back(reference / best);
      std::printf(" | %c%-10s %8.2f us", method.name == chosen ? '*' : ' ',
                  ours ? method.name.c_str() : "oneDNN", best);
    }
    std::printf("\n");
    methods_.clear();
  }

  void Summarize() {
    std::printf("\noneDNN's time over ours, where ours is chosen: least, median, most\n");
    for (auto& [name, gains] : gains_) {
      std::ranges::sort(gains);
      std::printf("%-10s %2zu layers %6.2f %6.2f %6.2f\n", name.c_str(), gains.size(),
                  gains.front(), gains[gains.size() / 2], gains.back());
    }
  }

 private:
  struct Method {
    std::string name;
    std::function<void()> run;
    std::vector<std::chrono::duration<double, std::micro>> times;
  };

  std::vector<Method> methods_;
  std::map<std::string, std::vector<double>> gains_;
};

}  // namespace rillet::cpu
