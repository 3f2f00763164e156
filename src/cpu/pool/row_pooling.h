#pragma once

#include "cpu/pool/pooling.h"

namespace rillet::cpu {

// Float32 pooling that allocates nothing. Null if the window is far wider than the image.
std::unique_ptr<Pooler> RowPooler(const ThreadPool& pool, const Pooling& pooling);

}  // namespace rillet::cpu
