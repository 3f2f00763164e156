// Finds, without restoring or running a model, what would make it fail.
#pragma once

#include <span>
#include <vector>

#include "formats/model_files.h"
#include "graph/request.h"
#include "graph/run_control.h"
#include "rillet/rillet.h"

namespace rillet {

struct ModelReadiness {
  // Of restoring the variables and running the init op.
  Readiness loading;
  // For inputs that have their declared shapes.
  std::vector<Readiness> signatures;
};

// `graph` stands for that of `files`. Given the folders that the user allows, it also looks for the
// files that loading is bound to read.
ModelReadiness CheckModel(const ModelFiles& files, const SourceGraph& graph,
                          std::span<const Signature> signatures,
                          const FilePolicy* allowed = nullptr);

// Feeds each input once, and fetches all outputs.
Request RequestOf(const Signature& signature);

}  // namespace rillet
