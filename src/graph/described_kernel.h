#pragma once

#include <string>

#include "graph/kernel.h"

namespace rillet {

// A kernel that tells the profiler what it is. Prepare returns it as its Kernel, and the profiler
// finds it with Kernel::target().
struct DescribedKernel {
  void operator()(RunContext& r) const { run(r); }

  // The method chosen, such as "winograd4".
  std::string implementation;
  // Of one call, by the plain method.
  double multiply_adds = 0;
  Kernel run;
};

}  // namespace rillet
