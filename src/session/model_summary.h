// Describes a model without restoring or running it, so that one that cannot run can be read too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rillet/rillet.h"

namespace rillet {

struct ModelSummary {
  struct Entry {
    Signature signature;
    std::vector<std::string> missing_ops;
    Readiness readiness;
  };

  // "SavedModel", "MetaGraph" or "GraphDef".
  std::string format;
  // As Model gives them.
  std::string path;
  std::optional<uint64_t> version;
  std::vector<std::string> tags;
  std::vector<Entry> signatures;
  // Whether the signature is a guess.
  bool guessed = false;
  // The elements of the variables and floating-point constant arrays that the signatures reach.
  int64_t parameters = 0;
  // Those of functions included.
  int64_t nodes = 0;
  // Op types that Rillet lacks: of restoring and initialising, and of all nodes, reached or not.
  std::vector<std::string> missing_to_load;
  std::vector<std::string> missing_anywhere;
  // Of restoring and initialising.
  Readiness loading;
};

ModelSummary SummarizeModel(const std::string& path, const LoadOptions& options);

}  // namespace rillet
