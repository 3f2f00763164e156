#pragma once

#include "graph/graph.h"

namespace rillet {

// A rough estimate of a node's time, in cycles of one core.
struct Cost {
  // What runs on one thread whatever the pool's size, and what its kernels split over the pool.
  double serial = 0;
  double divisible = 0;

  double total() const { return serial + divisible; }
  Cost& operator+=(const Cost& other) {
    serial += other.serial;
    divisible += other.divisible;
    return *this;
  }
};

Cost EstimateCost(const Node& node);

}  // namespace rillet
