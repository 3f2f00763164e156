#pragma once

#include <optional>
#include <span>
#include <string>

namespace rillet {

inline constexpr int kMaxThreads = 4096;

// TF_NUM_INTRAOP_THREADS, or else OMP_NUM_THREADS. What is not a positive number is passed over.
std::optional<int> ThreadsFromEnvironment();

// How many physical cores these logical CPUs are on. `root` stands for "/" in this and the next.
int PhysicalCores(std::span<const int> cpus, const std::string& root = "");

// The tightest CPU quota of this process's cgroup (v1 or v2) and its ancestors, in CPUs rounded up.
std::optional<int> CgroupCpuQuota(const std::string& root = "");

// What the environment says; otherwise `cores`, within the quota. If `cores` is 0, those of the
// affinity mask are counted.
int DefaultThreads(int cores = 0);

}  // namespace rillet
