// oneDNN's product and pooling, which Rillet does not use, to time ours against.
#pragma once

#include <memory>

#include "cpu/gemm/matmul.h"
#include "cpu/pool/pooling.h"

namespace rillet::cpu {

// One product with a bias. A reused b is read in the layout that oneDNN likes best.
std::unique_ptr<Contraction> OneDnnMatMul(const ThreadPool& pool, const MatMul& product);
std::unique_ptr<Pooler> OneDnnPooler(const ThreadPool& pool, const Pooling& pooling);

}  // namespace rillet::cpu
