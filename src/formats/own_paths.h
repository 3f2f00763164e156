#pragma once

#include <string>
#include <vector>

#include "formats/model_files.h"
#include "formats/model_path.h"

namespace rillet {

// What a model's file ops may read without leave. A file may lie anywhere, such as among downloads,
// so only a folder that the user named counts as the model's.
std::vector<std::string> OwnPaths(const GraphFile& file, const ModelFiles& model);

}  // namespace rillet
