// Matrix products through cuBLASLt. Its matrices are column-major, so it computes c' = b' a'.
#include <algorithm>

#include "gpu/kernels/arithmetic.h"
#include "plugins/cuda/kernels.h"
#include "plugins/cuda/operation.h"

namespace rillet::cuda {
namespace {

// Enough to split the sums of a small product over the whole card.
constexpr uint64_t kMaxWorkspace = 32 << 20;
// Some of cuBLASLt's kernels put the batch on an axis of the grid that can be no longer.
constexpr int64_t kMaxBatch = 65535;

// Products that one call computes, and how many such calls there are.
struct Batching {
  int64_t count = 1;
  int64_t calls = 1;
  int axis = 1;
};

Batching ChooseBatching(const gpu::Product& what) {
  const auto [outer, inner] = what.batch;
  const auto joins = [&](const gpu::Matrices& x) { return x.batch[0] == inner * x.batch[1]; };
  Support(std::max(outer, inner) <= kMaxBatch, "a batch has over 65535 products on one axis");
  if (outer * inner <= kMaxBatch && joins(what.a) && joins(what.b) && joins(what.c)) {
    return {outer * inner, 1, 1};
  }
  return outer > inner ? Batching{outer, inner, 0} : Batching{inner, outer, 1};
}

// One operand's transpose, which has `rows` and `columns`.
struct Layout {
  Layout(const gpu::Matrices& x, int64_t rows, int64_t columns, const Batching& batching) {
    const auto fits = [](int64_t count, int64_t step, int64_t others, int64_t other_step) {
      return (count == 1 || step == 1) && (others == 1 || other_step >= count);
    };
    int64_t leading = x.row;
    if (!fits(rows, x.column, columns, x.row)) {
      Support(fits(columns, x.row, rows, x.column), "a matrix has neither dense rows nor columns");
      operation = CUBLAS_OP_T;
      leading = x.column;
      std::swap(rows, columns);
    }
    if (columns == 1) leading = rows;
    Support(std::max({rows, columns, leading}) <= INT32_MAX,
            "a product has a dimension of over 2^31");
    cublasLtMatrixLayout_t made = nullptr;
    Check(cublasLtMatrixLayoutCreate(&made, CUDA_R_32F, rows, columns, leading), "lay out");
    handle.reset(made);
    if (batching.count == 1) return;
    Set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batching.count));
    Set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, x.batch[batching.axis]);
  }

  void Set(cublasLtMatrixLayoutAttribute_t name, const auto& value) const {
    Check(cublasLtMatrixLayoutSetAttribute(handle.get(), name, &value, sizeof(value)), "lay out");
  }

  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> handle;
  int32_t operation = CUBLAS_OP_N;
};

class Product final : public Operation {
 public:
  Product(const gpu::Product& what, Libraries& libraries)
      : what_(what),
        blas_(libraries.blas()),
        batching_(ChooseBatching(what)),
        a_(what.a, what.k, what.m, batching_),
        b_(what.b, what.n, what.k, batching_),
        c_(what.c, what.n, what.m, batching_) {
    Support(c_.operation == CUBLAS_OP_N, "a product's rows are not dense");
    std::optional<Method> fused, general = Choose(sizeof(float), false);
    Support(general.has_value(), "cuBLASLt has no kernel for this product");
    if (what.epilogue.bias) fused = Choose(kAlignment, true);
    if (!fused) fused = Choose(kAlignment, false);
    general_ = *general;
    aligned_ = fused.value_or(general_);
    implementation_ = what.tf32 ? "cublaslt:tf32" : "cublaslt";
    ReserveScratch(std::max(aligned_.choice.workspaceSize, general_.choice.workspaceSize));
  }

  void Run(const Call& call) const override {
    const gpu::Epilogue& epilogue = what_.epilogue;
    const int axis = 1 - batching_.axis;
    uintptr_t bits = 0;
    for (const float* pointer :
         {call.in(0), call.in(1), epilogue.bias ? call.in(2) : nullptr,
          epilogue.residual ? call.in(3) : nullptr, static_cast<const float*>(call.out())}) {
      bits |= reinterpret_cast<uintptr_t>(pointer);
    }
    if (batching_.calls > 1) {
      bits |= (what_.a.batch[axis] | what_.b.batch[axis] | what_.c.batch[axis]) * sizeof(float);
    }
    const Method& method = bits % kAlignment == 0 ? aligned_ : general_;

    cublasLtMatmulDescOpaque_t description;
    Describe(method.adds_bias, call.in(2), &description);
    const float alpha = 1, beta = epilogue.residual ? 1 : 0;
    for (int64_t i = 0; i < batching_.calls; ++i) {
      const int64_t c = i * what_.c.batch[axis];
      Check(cublasLtMatmul(blas_, &description, &alpha, call.in(1) + i * what_.b.batch[axis],
                           b_.handle.get(), call.in(0) + i * what_.a.batch[axis], a_.handle.get(),
                           &beta, (epilogue.residual ? call.in(3) : call.out()) + c,
                           c_.handle.get(), call.out() + c, c_.handle.get(), &method.choice.algo,
                           call.scratch, method.choice.workspaceSize, call.stream.get()),
            "multiply");
    }

    gpu::Epilogue rest = epilogue;
    rest.bias = epilogue.bias && !method.adds_bias;
    rest.residual = false;
    if (!rest.bias && rest.activation == gpu::Math::kIdentity) return;
    const int64_t size = what_.batch[0] * what_.batch[1] * what_.m * what_.n;
    Check(cuda::Launch(call.stream.get(),
                       Finishing{rest, size, what_.n, call.out(), call.in(2), nullptr, call.out()}),
          "launch an epilogue");
  }

 private:
  static constexpr uint32_t kAlignment = 16;

  struct Method {
    cublasLtMatmulHeuristicResult_t choice = {};
    bool adds_bias = false;
  };

  // Each call has a description of its own, because it holds the bias's address.
  void Describe(bool adds_bias, const float* bias, cublasLtMatmulDesc_t description) const {
    const auto set = [&](cublasLtMatmulDescAttributes_t name, const auto& value) {
      Check(cublasLtMatmulDescSetAttribute(description, name, static_cast<const void*>(&value),
                                           sizeof(value)),
            "describe a product");
    };
    Check(cublasLtMatmulDescInit(description,
                                 what_.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                 CUDA_R_32F),
          "describe a product");
    set(CUBLASLT_MATMUL_DESC_TRANSA, b_.operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, a_.operation);
    if (!adds_bias) return;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  // By the library's estimate and not by timing, so that every process computes the same bits.
  std::optional<Method> Choose(uint32_t alignment, bool adds_bias) const {
    cublasLtMatmulDescOpaque_t description;
    // Only its alignment is looked at.
    const auto* bias = reinterpret_cast<const float*>(uintptr_t{alignment});
    Describe(adds_bias, bias, &description);
    cublasLtMatmulPreferenceOpaque_t preference;
    Check(cublasLtMatmulPreferenceInit(&preference), "state a preference");
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
      Check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof(value)),
            "state a preference");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspace);
    // Every matrix of a batch must be aligned, not just the first.
    const int64_t steps = batching_.count == 1
                              ? 0
                              : what_.a.batch[batching_.axis] | what_.b.batch[batching_.axis] |
                                    what_.c.batch[batching_.axis];
    if (steps * sizeof(float) % alignment != 0) return std::nullopt;
    for (const auto name :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(name, alignment);
    }
    Method method{.adds_bias = adds_bias};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        blas_, &description, b_.handle.get(), a_.handle.get(), c_.handle.get(), c_.handle.get(),
        &preference, 1, &method.choice, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
    Check(status, "choose a kernel");
    if (found == 0 || method.choice.state != CUBLAS_STATUS_SUCCESS) return std::nullopt;
    return method;
  }

  gpu::Product what_;
  cublasLtHandle_t blas_;
  Batching batching_;
  Layout a_, b_, c_;
  Method aligned_, general_;
};

}  // namespace

OperationPtr Make(const gpu::Product& what, Libraries& libraries) {
  Support(gpu::IsActivation(what.epilogue.activation), "not an activation");
  return std::make_unique<Product>(what, libraries);
}

}  // namespace rillet::cuda
