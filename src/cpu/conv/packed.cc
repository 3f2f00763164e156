// Convolutions as one multiplication by packed weights. Its rows are the windows, read in place
// from the input, or from copies with its padding written out.
#include <algorithm>

#include "cpu/conv/kernels.h"
#include "cpu/conv/patches.h"
#include "cpu/gemm/blocking.h"
#include "cpu/gemm/matmul.h"
#include "cpu/share_work.h"

namespace rillet::cpu {
namespace {

// Overlapping windows share their memory, and this is about what each adds.
int64_t FloatsPerWindow(const Convolution& c) {
  return c.in_channels *
         std::min(c.window.taps(), c.window.axes[1].stride * c.window.axes[2].stride);
}

class Packed final : public Contraction {
 public:
  Packed(const ThreadPool& pool, const Convolution& c, const Gemm& gemm)
      : Contraction(PanelPacking(gemm, c.out_channels, 1)),
        epilogue_(c.epilogue),
        patches_(c.window, c.in_channels, Patches::Copies::kEdges),
        gemm_(gemm),
        blocking_(pool, gemm, c.window.output_pixels(), FloatsPerWindow(c)) {}

  std::string implementation() const override { return "packed"; }
  size_t scratch_bytes() const override { return patches_.padded_floats() * sizeof(float); }

  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    auto* const room = static_cast<float*>(scratch);
    const Gemm::Block whole = {
        .a = patches_.Pad(pool, static_cast<const float*>(operands.input), room),
        .packed = static_cast<const float*>(operands.weights),
        .c = static_cast<float*>(operands.output),
        .c_row = gemm_.columns(),
        .epilogue = operands.Bind(epilogue_),
        .pieces = patches_.pieces()};
    ShareWork(pool, blocking_.workers(), blocking_.blocks(), [&](int64_t index, int) {
      Gemm::Block block = blocking_.Cut(whole, index);
      const int64_t first = blocking_.first_row(index);
      int64_t starts[Gemm::kMaxRangedRows];
      Gemm::PieceRange live[Gemm::kMaxRangedRows];
      patches_.Locate(first, block.rows, starts, block.a, room);
      block.row_starts = starts;
      if (patches_.FindLivePieces(first, block.rows, live)) block.live_pieces = live;
      gemm_.Multiply(block);
    });
  }

 private:
  const Epilogue epilogue_;
  const Patches patches_;
  const Gemm gemm_;
  const Blocking blocking_;
};

}  // namespace

std::unique_ptr<Contraction> PointwiseConvolution(const ThreadPool& pool, const Convolution& c) {
  if (c.result != Convolution::Result::kOutput || c.groups != 1 || !IsPointwise(c.window))
    return nullptr;
  MatMul product = MatMul::Dense(c.window.output_pixels(), c.out_channels, c.in_channels);
  product.epilogue = c.epilogue;
  product.reuses_b = true;
  return MakeMatMul(pool, DType::kFloat32, product);
}

std::unique_ptr<Contraction> PackedConvolution(const ThreadPool& pool, const Convolution& c) {
  if (!IsPlanarInference(c) || c.groups != 1 || !Patches::Suit(c.window)) return nullptr;
  return std::make_unique<Packed>(pool, c, Gemm(c.window.taps() * c.in_channels, c.out_channels));
}

}  // namespace rillet::cpu
