// From the path that a user typed to the file that holds the graph.
#pragma once

#include <string>

#include "formats/model_files.h"

namespace rillet {

struct GraphFile {
  std::string path;
  ModelFiles::Kind kind = ModelFiles::Kind::kGraphDef;
  bool text = false;
  // Without a byte-order mark.
  std::string bytes;
};

// Anything that is plainly no TensorFlow graph is an error that says what it is, and what to do.
GraphFile ReadGraphFile(const std::string& path);

// The prefix of a checkpoint, given it or the name of one of its files.
std::string CheckpointPrefix(const std::string& path);

}  // namespace rillet
