// Describes a model without restoring or running it, so that one with missing ops can be read too.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rillet/rillet.h"

namespace rillet {

struct ModelSummary {
  struct Entry {
    Signature signature;
    std::vector<std::string> missing_ops;
  };

  // "SavedModel", "MetaGraph" or "GraphDef".
  std::string format;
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
};

ModelSummary SummarizeModel(const std::string& path, const LoadOptions& options);

}  // namespace rillet
