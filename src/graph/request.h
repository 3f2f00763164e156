#pragma once

#include <string>
#include <vector>

namespace rillet {

// What to run: tensor names to feed and fetch, and node names to run for their effects.
struct Request {
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  std::vector<std::string> targets;

  bool operator==(const Request&) const = default;
};

}  // namespace rillet
