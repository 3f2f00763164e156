// The handles of cuDNN and cuBLASLt for one card.
#pragma once

#include <cublasLt.h>
#include <cudnn.h>

#include <mutex>
#include <vector>

#include "plugins/cuda/driver.h"

namespace rillet::cuda {

void Check(cudnnStatus_t status, const char* action);
void Check(cublasStatus_t status, const char* action);

// Handles are made when first needed, with the card's context current. Thread-safe.
class Libraries {
 public:
  // A cuDNN handle for one thread at a time. Handles are lent and not destroyed after use, because
  // making or destroying one may wait for the whole card.
  class Loan {
   public:
    explicit Loan(Libraries& owner);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    cudnnHandle_t get() const { return handle_; }

   private:
    Libraries& owner_;
    cudnnHandle_t handle_ = nullptr;
  };

  // One serves all threads and streams.
  cublasLtHandle_t blas();

 private:
  std::mutex mutex_;
  Owned<cublasLtHandle_t, cublasLtDestroy> blas_;
  std::vector<Owned<cudnnHandle_t, cudnnDestroy>> dnn_;
  // Has room for all of them.
  std::vector<cudnnHandle_t> idle_dnn_;
};

}  // namespace rillet::cuda
