// Products and convolutions as one multiplication by packed weights. A convolution's rows are its
// windows, read in place from the input, or from copies with its padding written out.
#include <algorithm>
#include <optional>

#include "base/shape_rules.h"
#include "cpu/accelerated.h"
#include "cpu/conv/patches.h"
#include "cpu/gemm/gemm.h"
#include "cpu/share_work.h"

namespace rillet::cpu {
namespace {

// Weights up to this size stay in the second-level cache while rows stream past them. Larger ones
// stream past a block of rows of the second size.
constexpr int64_t kResidentWeightBytes = 300 << 10;
constexpr int64_t kResidentRowBytes = 256 << 10;
constexpr int64_t kStreamedRows = 8 * Gemm::kTileRows;
constexpr int64_t kMaxBlockRows = Gemm::kMaxRangedRows;
constexpr int64_t kMinOwnRows = 10 * Gemm::kTileRows;

class PackedContraction final : public Contraction {
 public:
  // With patches, they are the rows of `product.a`.
  PackedContraction(const ThreadPool& pool, const MatMul& product, std::optional<Patches> patches)
      : Contraction(PanelPacking({product.k, product.n}, product.b.row, product.b.column)),
        product_(product),
        patches_(std::move(patches)),
        gemm_(product.k, product.n, product.epilogue),
        workers_(WorthwhileThreads(
            pool, static_cast<double>(product.m) * static_cast<double>(gemm_.packed_floats()))),
        resident_(gemm_.packed_floats() * 4 <= kResidentWeightBytes) {
    const int64_t most_rows = resident_ ? kStreamedRows
                                        : std::clamp(kResidentRowBytes / (4 * product.a.row),
                                                     2 * kStreamedRows, kMaxBlockRows);
    row_blocks_ = CeilDiv(product.m, most_rows);
    if (row_blocks_ < 4 * workers_ && workers_ > 1) {
      column_blocks_ =
          gemm_.panels() >= workers_ ? std::min<int64_t>(gemm_.panels(), 4 * workers_) : 1;
      // Threads that keep to their own rows find them in their own caches. With too few rows to
      // hide the reading of all weights, they divide those instead.
      if (column_blocks_ % workers_ != 0 || product.m >= kMinOwnRows * workers_)
        row_blocks_ = std::min(RoundUp(row_blocks_, workers_), product.m);
    }
    block_rows_ = RoundUp(CeilDiv(product.m, row_blocks_), Gemm::kTileRows);
    row_blocks_ = CeilDiv(product.m, block_rows_);
  }

  std::string implementation() const override { return "packed"; }
  size_t scratch_bytes() const override {
    return patches_ ? patches_->padded_floats() * sizeof(float) : 0;
  }

  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    const MatMul& p = product_;
    const auto* input = static_cast<const float*>(operands.input);
    if (patches_) input = patches_->Pad(pool, input, static_cast<float*>(scratch));
    ShareWork(pool, workers_, row_blocks_ * column_blocks_, [&](int64_t item, int) {
      const int64_t row = item / column_blocks_ * block_rows_;
      const int64_t part = item % column_blocks_;
      Gemm::Block block = {
          .a = patches_ ? input : input + row * p.a.row,
          .a_row = p.a.row,
          .packed = static_cast<const float*>(operands.weights),
          .c = static_cast<float*>(operands.output) + row * p.c.row,
          .c_row = p.c.row,
          .rows = std::min(block_rows_, p.m - row),
          .first_panel = gemm_.panels() * part / column_blocks_,
          .end_panel = gemm_.panels() * (part + 1) / column_blocks_,
          .scale = operands.scale,
          .bias = operands.bias,
          .residual = p.epilogue.residual ? operands.residual + row * p.c.row : nullptr,
          .cold = !resident_ || row == 0};
      int64_t starts[kMaxBlockRows];
      Gemm::PieceRange live[kMaxBlockRows];
      if (patches_) {
        patches_->Locate(row, block.rows, starts, input, static_cast<float*>(scratch));
        block.row_starts = starts;
        block.pieces = patches_->pieces();
        if (patches_->FindLivePieces(row, block.rows, live)) block.live_pieces = live;
      }
      gemm_.Multiply(block);
    });
  }

 private:
  const MatMul product_;
  const std::optional<Patches> patches_;
  const Gemm gemm_;
  const int workers_;
  const bool resident_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  int64_t block_rows_ = 0;
};

}  // namespace

std::unique_ptr<Contraction> PackedMatMul(const ThreadPool& pool, const MatMul& product) {
  if (product.batch.rank() > 0 || product.a.column != 1 || product.a.row < 1 || product.m == 0 ||
      product.n == 0 || product.k == 0)
    return nullptr;
  return std::make_unique<PackedContraction>(pool, product, std::nullopt);
}

std::unique_ptr<Contraction> PackedConvolution(const ThreadPool& pool, const Convolution& c) {
  if (!IsPlanarInference(c) || c.groups != 1 || !Patches::Suit(c.window)) return nullptr;
  MatMul product =
      MatMul::Dense(c.window.output_pixels(), c.out_channels, c.window.taps() * c.in_channels);
  // Overlapping windows share their memory, and this is about what each adds.
  product.a.row =
      c.in_channels * std::min(c.window.taps(), c.window.axes[1].stride * c.window.axes[2].stride);
  product.epilogue = c.epilogue;

  return std::make_unique<PackedContraction>(
      pool, product,
      IsPointwise(c.window)
          ? std::nullopt
          : std::optional(Patches(c.window, c.in_channels, Patches::Copies::kEdges)));
}

}  // namespace rillet::cpu
