// The float32 kernels that MakeMatMul chooses among. None takes an empty product. Each costs next
// to nothing to make, and wants a reused b in PanelPacking(), whatever the number of rows.
#pragma once

#include <memory>

#include "cpu/gemm/matmul.h"

namespace rillet::cpu {

// For few rows or small matrices. Null unless b is reused or the strides suit a DirectProduct.
std::unique_ptr<Contraction> SmallMatMul(const MatMul& product);
// For one matrix b, packed beforehand.
std::unique_ptr<Contraction> PackedMatMul(const ThreadPool& pool, const MatMul& product);
// For any batch and strides. It packs each panel of b just before using it.
std::unique_ptr<Contraction> RepackingMatMul(const ThreadPool& pool, const MatMul& product);

}  // namespace rillet::cpu
