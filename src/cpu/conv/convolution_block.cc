#include "cpu/conv/convolution_block.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/shape_rules.h"
#include "cpu/conv/kernels.h"
#include "cpu/share_work.h"

namespace rillet::cpu {
namespace {

// Smaller images stay in cache as they are.
constexpr int64_t kMinImageBytes = 500 << 10;
// A dense stage's weights are read again for every band.
constexpr int64_t kMaxWeightBytes = 250 << 10;
// What a band adds to the ring, and its depthwise result.
constexpr int64_t kBandBytes = 256 << 10;
constexpr int64_t kRunPixels = 6 * Gemm::kWholeTileRows;
constexpr int64_t kLine = 16;

bool IsSmallAndDense(const Convolution& c) {
  return IsPlanarInference(c) && c.groups == 1 &&
         c.window.taps() * c.in_channels * c.out_channels * 4 <= kMaxWeightBytes;
}

bool IsLargeImage(int64_t pixels, int64_t channels) {
  return pixels * channels * 4 >= kMinImageBytes;
}

Gemm GemmOf(const Convolution& c) { return {c.window.taps() * c.in_channels, c.out_channels}; }

Gemm::Block BlockOf(const Gemm& gemm, const Contraction::Operands& operands,
                    const Epilogue& epilogue) {
  return {.a_row = gemm.depth(),
          .packed = static_cast<const float*>(operands.weights),
          .c_row = gemm.columns(),
          .end_panel = gemm.panels(),
          .epilogue = operands.Bind(epilogue)};
}

// The pixels of the next run, when `left` remain. Runs are of about one length.
int64_t NextRun(int64_t left) {
  return std::min(left, RoundUp(CeilDiv(left, CeilDiv(left, kRunPixels)), Gemm::kWholeTileRows));
}

}  // namespace

struct ConvolutionBlock::Progress {
  // The band that would follow the worker's last one, and the rows made up to then.
  int64_t next_item = -1;
  int64_t rows = 0;
};

bool ConvolutionBlock::TakesDepthwise(const Convolution& c) {
  return DepthwiseBands::For(c).has_value();
}

bool ConvolutionBlock::TakesBefore(const Convolution& c) {
  // Deep 3x3 layers are left to Winograd's method.
  return IsSmallAndDense(c) && !c.epilogue.residual && Patches::Suit(c.window) &&
         (c.window.taps() == 1 || c.in_channels < VectorLanes()) &&
         IsLargeImage(c.window.output_pixels(), c.out_channels);
}

bool ConvolutionBlock::TakesAfter(const Convolution& c) {
  return IsSmallAndDense(c) && IsPointwise(c.window) &&
         IsLargeImage(c.window.input_pixels(), c.in_channels);
}

ConvolutionBlock::ConvolutionBlock(const ThreadPool& pool, const Stages& stages)
    : stages_(stages),
      depthwise_(DepthwiseBands::For(stages.depthwise).value()),
      workers_(WorthwhileThreads(pool, multiply_adds())) {
  const Window& window = stages.depthwise.window;
  const WindowAxis& ys = window.axes[1];
  const int64_t channels = stages.depthwise.out_channels;
  const int64_t input_row = stages.before ? window.axes[2].input * channels : 0;
  const int64_t output_row = stages.after ? window.axes[2].output * channels : 0;
  const int64_t most_rows = std::clamp<int64_t>(
      kBandBytes / (4 * (ys.stride * input_row + output_row)), 1, DepthwiseBands::kMaxRows);
  bands_per_image_ = CeilDiv(ys.output, most_rows);
  if (window.batch % workers_ != 0)
    bands_per_image_ = std::min(RoundUp(bands_per_image_, workers_), ys.output);
  const int64_t band_rows = CeilDiv(ys.output, bands_per_image_);
  ring_rows_ = stages.before ? std::min((band_rows - 1) * ys.stride + ys.taps, ys.input) : ys.input;
  ring_floats_ = RoundUp(ring_rows_ * input_row, kLine);
  worker_floats_ = kLine + ring_floats_ + RoundUp(band_rows * output_row, kLine);
  if (stages.after) after_ = GemmOf(*stages.after);
  if (!stages.before) return;
  before_ = GemmOf(*stages.before);
  if (!IsPointwise(stages.before->window))
    patches_.emplace(stages.before->window, stages.before->in_channels, Patches::Copies::kEdges);
}

double ConvolutionBlock::multiply_adds() const {
  double total = 0;
  for (const auto& c : {stages_.before, std::optional(stages_.depthwise), stages_.after}) {
    if (!c) continue;
    const int64_t terms = c->window.taps() * c->in_channels / c->groups;
    total += static_cast<double>(c->window.output_pixels() * c->out_channels) *
             static_cast<double>(terms);
  }
  return total;
}

int64_t ConvolutionBlock::padded_floats() const {
  return patches_ ? RoundUp(patches_->padded_floats(), kLine) : 0;
}

size_t ConvolutionBlock::scratch_bytes() const {
  return (padded_floats() + workers_ * worker_floats_) * sizeof(float);
}

void ConvolutionBlock::Run(ThreadPool& pool, const Operands& operands, float* scratch) const {
  Operands ready = operands;
  if (patches_)
    ready.before.input =
        patches_->Pad(pool, static_cast<const float*>(operands.before.input), scratch);
  const float* const padded = std::exchange(scratch, scratch + padded_floats());
  for (int worker = 0; worker < workers_; ++worker)
    new (scratch + worker * worker_floats_) Progress;
  ShareWork(pool, workers_, stages_.depthwise.window.batch * bands_per_image_,
            [&](int64_t item, int worker) {
              RunBand(ready, item, padded, scratch + worker * worker_floats_);
            });
}

void ConvolutionBlock::FillRing(const Contraction::Operands& operands, int64_t image, int64_t first,
                                int64_t end, const float* padded, float* ring) const {
  const Window& window = stages_.before->window;
  const int64_t width = window.axes[2].output;
  const int64_t ring_pixels = ring_rows_ * width;
  Gemm::Block block = BlockOf(*before_, operands, stages_.before->epilogue);
  int64_t starts[kRunPixels];
  for (int64_t pixel = first * width; pixel < end * width; pixel += block.rows) {
    const int64_t place = pixel % ring_pixels;
    const int64_t source = image * window.axes[1].output * width + pixel;
    block.rows = NextRun(std::min(end * width - pixel, ring_pixels - place));
    block.a = static_cast<const float*>(operands.input) + (patches_ ? 0 : source * block.a_row);
    block.c = ring + place * block.c_row;
    if (patches_) {
      patches_->Locate(source, block.rows, starts, block.a, padded);
      block.row_starts = starts;
      block.pieces = patches_->pieces();
    }
    before_->Multiply(block);
  }
}

void ConvolutionBlock::RunBand(const Operands& operands, int64_t item, const float* padded,
                               float* scratch) const {
  const WindowAxis& ys = stages_.depthwise.window.axes[1];
  const WindowAxis& xs = stages_.depthwise.window.axes[2];
  const int64_t channels = stages_.depthwise.out_channels;
  const int64_t image = item / bands_per_image_, band = item % bands_per_image_;
  const int64_t first = ys.output * band / bands_per_image_;
  const int64_t count = ys.output * (band + 1) / bands_per_image_ - first;
  const int64_t first_pixel = (image * ys.output + first) * xs.output;
  float* const ring = scratch + kLine;
  float* const filtered = ring + ring_floats_;

  Contraction::Operands part = operands.depthwise;
  if (before_) {
    auto& progress = *std::launder(reinterpret_cast<Progress*>(scratch));
    const int64_t top = first * ys.stride - ys.before;
    const int64_t end = std::clamp<int64_t>(top + (count - 1) * ys.stride + ys.taps, 0, ys.input);
    const int64_t made = progress.next_item == item && band > 0 ? progress.rows : 0;
    FillRing(operands.before, image, std::max(top, made), end, padded, ring);
    progress = {item + 1, end};
    part.input = ring;
  } else {
    part.input = static_cast<const float*>(part.input) + image * ys.input * xs.input * channels;
  }
  part.output = after_ ? filtered : static_cast<float*>(part.output) + first_pixel * channels;
  if (stages_.depthwise.epilogue.residual) part.residual += first_pixel * channels;
  depthwise_.Run(part, first, count, ring_rows_);
  if (!after_) return;

  Gemm::Block block = BlockOf(*after_, operands.after, stages_.after->epilogue);
  const BoundEpilogue epilogue = block.epilogue;
  for (int64_t pixel = 0; pixel < count * xs.output; pixel += block.rows) {
    const int64_t at = (first_pixel + pixel) * block.c_row;
    block.rows = NextRun(count * xs.output - pixel);
    block.a = filtered + pixel * channels;
    block.c = static_cast<float*>(operands.after.output) + at;
    block.epilogue = epilogue.At(at);
    after_->Multiply(block);
  }
}

}  // namespace rillet::cpu
