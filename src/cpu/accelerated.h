// The float32 kernels that MakeConvolution, MakeProduct and MakePooler choose among.
#pragma once

#include "cpu/convolution.h"
#include "cpu/pooling.h"
#include "cpu/product.h"

namespace rillet::cpu {

// Each is null when oneDNN has only its slow reference kernel, or none, for the case.
std::unique_ptr<Contraction> OneDnnConvolution(const ThreadPool& pool,
                                               const Convolution& convolution);
std::unique_ptr<Contraction> OneDnnProduct(const ThreadPool& pool, const Product& product);
std::unique_ptr<Pooler> OneDnnPooler(const ThreadPool& pool, const Pooling& pooling);

// Costs nothing to start and allocates nothing, but does not block for the caches. Needs b to be
// reused or to have a column stride of 1.
std::unique_ptr<Contraction> SmallProduct(const Product& product);

}  // namespace rillet::cpu
