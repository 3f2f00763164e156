// Convolutions through cuDNN, or as matrix products where they are pointwise.
#include <algorithm>
#include <array>

#include "gpu/kernels/arithmetic.h"
#include "gpu/kernels/movement.h"
#include "plugins/cuda/dnn_graph.h"
#include "plugins/cuda/kernels.h"
#include "plugins/cuda/operation.h"

namespace rillet::cuda {
namespace {

using gpu::WindowAxis;

int64_t Extent(const WindowAxis& axis) { return (axis.taps - 1) * axis.dilation + 1; }

// cuDNN's engines want the same padding on both sides.
bool IsSymmetric(const WindowAxis& axis) {
  const int64_t room = axis.input + 2 * axis.before - Extent(axis);
  return room >= 0 && room / axis.stride + 1 == axis.output;
}

// cuDNN takes these as 64-bit numbers, but computes with them as int.
bool FitsInt(const WindowAxis& axis) {
  return std::max({axis.stride, axis.dilation, axis.before, axis.input}) <= INT32_MAX &&
         std::max(Extent(axis), axis.input + 2 * axis.before) <= INT32_MAX;
}

bool IsPointwise(const WindowAxis& axis) {
  return axis.taps == 1 && axis.before == 0 && axis.output == axis.input &&
         (axis.stride == 1 || axis.input == 1);
}

int64_t Elements(const std::vector<int64_t>& dims) {
  return gpu::BoxSize(static_cast<int>(dims.size()), dims.data());
}

class Convolution final : public Operation {
 public:
  Convolution(const gpu::Convolution& what, Libraries& libraries) : what_(what) {
    Support(std::ranges::all_of(what.window.axes, FitsInt), "a convolution's window is too big");
    if (!std::ranges::all_of(what.window.axes, IsSymmetric)) PadExplicitly();
    const int64_t depth = what.in_channels / what.groups;
    x_ = Dims(what.window.batch, what.in_channels, &WindowAxis::input);
    w_ = Dims(what.out_channels, depth, &WindowAxis::taps);
    y_ = Dims(what.window.batch, what.out_channels, &WindowAxis::output);
    Support(std::max({Elements(x_), Elements(w_), Elements(y_)}) <= INT32_MAX,
            "a convolution has a tensor of over 2^31 elements");
    packing_ = absl::StrCat("filters first, of ", what.out_channels);

    const Libraries::Loan dnn(libraries);
    // Enough for the engines that transform their operands, but not for those that unfold them.
    const size_t limit =
        (16 << 20) + 4 * sizeof(float) * (Elements(x_) + Elements(w_) + Elements(y_));
    aligned_ = Plan(dnn.get(), kAlignment, limit);
    Support(aligned_.has_value(), "cuDNN has no engine for this convolution");
    implementation_ = aligned_->name();
    workspace_ = ReserveScratch(aligned_->workspace_bytes());
    // The residual may be the output, which the sums would overwrite.
    if (what.epilogue.residual) sums_ = ReserveScratch(Elements(y_) * sizeof(float));
  }

  size_t packed_bytes() const noexcept override { return Elements(w_) * sizeof(float); }
  const char* packing() const noexcept override { return packing_.c_str(); }

  gpu::Outcome Pack(gpu::Stream& stream, const void* weights,
                    void* packed) const noexcept override {
    auto& ours = static_cast<Stream&>(stream);
    return ours.context().Within([&] {
      const int64_t filters = what_.out_channels, each = Elements(w_) / filters;
      const gpu::StridedCopy transpose{sizeof(float), 2, {filters, each}, {1, filters}, {each, 1}};
      Check(cuda::Launch(ours.get(), gpu::CopyUnits(transpose, weights, packed)), "pack a filter");
    });
  }

  void Run(const Call& call) const override {
    const float* x = call.in(0);
    if (padding_) {
      float* padded = call.at(padding_->start);
      Check(cudaMemsetAsync(padded, 0, Elements(x_) * sizeof(float), call.stream.get()), "pad");
      const gpu::CopyUnits inside(padding_->copy, x, padded + padding_->offset);
      if (inside.size > 0) Check(cuda::Launch(call.stream.get(), inside), "pad");
      x = padded;
    }
    float* sums = sums_ ? call.at(*sums_) : call.out();
    {
      const std::scoped_lock lock(mutex_);
      const bool is_aligned = gpu::AddressBits(x, sums) % kAlignment == 0;
      // Only views at odd offsets need this one, so it is made when one comes.
      if (!is_aligned && !general_) {
        general_ = Plan(call.stream.dnn(), sizeof(float), aligned_->workspace_bytes());
        if (!general_) Fail(Code::kInternal, "cuDNN has no engine for unaligned images");
      }
      (is_aligned ? aligned_ : general_)
          ->Execute(call.stream.dnn(), std::array<int64_t, 3>{'x', 'w', 'y'},
                    std::array<const void*, 3>{x, call.inputs[1], sums}, call.at(workspace_));
    }
    const gpu::Epilogue& epilogue = what_.epilogue;
    if (!epilogue.bias && !epilogue.residual && epilogue.activation == gpu::Math::kIdentity) return;
    Check(cuda::Launch(call.stream.get(), Finishing{epilogue, Elements(y_), what_.out_channels,
                                                    sums, call.in(2), call.in(3), call.out()}),
          "launch an epilogue");
  }

 private:
  static constexpr int64_t kAlignment = 16;

  // The images are copied into zeros in the scratch.
  struct Padding {
    gpu::StridedCopy copy;
    size_t start = 0;
    int64_t offset = 0;
  };

  void PadExplicitly() {
    const int64_t channels = what_.in_channels;
    Padding padding{{sizeof(float), 5, {what_.window.batch, 1, 1, 1, channels}}};
    gpu::StridedCopy& copy = padding.copy;
    copy.from_strides[4] = copy.to_strides[4] = 1;
    copy.from_strides[3] = copy.to_strides[3] = channels;
    for (int i = 3; i > 0; --i) {
      WindowAxis& axis = what_.window.axes[i - 1];
      const int64_t padded = (axis.output - 1) * axis.stride + Extent(axis);
      copy.dims[i] = std::clamp<int64_t>(padded - axis.before, 0, axis.input);
      Support(static_cast<double>(copy.to_strides[i]) * padded * what_.window.batch <= INT32_MAX,
              "a convolution's padded images have over 2^31 elements");
      copy.from_strides[i - 1] = copy.from_strides[i] * axis.input;
      copy.to_strides[i - 1] = copy.to_strides[i] * padded;
      padding.offset += axis.before * copy.to_strides[i];
      axis.input = padded;
      axis.before = 0;
    }
    padding.start = ReserveScratch(what_.window.batch * copy.to_strides[0] * sizeof(float));
    padding_ = padding;
  }

  // For two spatial axes if the depth is trivial, since those engines are the quicker.
  std::vector<int64_t> Spatial(int64_t WindowAxis::* field) const {
    const auto& [depth, height, width] = what_.window.axes;
    if (depth.input == 1 && IsPointwise(depth)) return {height.*field, width.*field};
    return {depth.*field, height.*field, width.*field};
  }

  std::vector<int64_t> Dims(int64_t count, int64_t channels, int64_t WindowAxis::* field) const {
    std::vector<int64_t> dims = Spatial(field);
    dims.insert(dims.begin(), {count, channels});
    return dims;
  }

  std::optional<DnnPlan> Plan(cudnnHandle_t handle, int64_t alignment, size_t workspace) const {
    Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    window.Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{std::ssize(x_) - 2})
        .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, Spatial(&WindowAxis::dilation))
        .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Spatial(&WindowAxis::stride))
        .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Spatial(&WindowAxis::before))
        .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Spatial(&WindowAxis::before))
        .Finalize();
    const Descriptor x = ChannelsLast('x', x_, alignment);
    const Descriptor w = ChannelsLast('w', w_, kAlignment);
    const Descriptor y = ChannelsLast('y', y_, alignment);
    std::vector<Descriptor> ops;
    ops.emplace_back(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w)
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .Finalize();
    return DnnPlan::Choose(handle, ops, {what_.tf32, workspace});
  }

  gpu::Convolution what_;
  std::vector<int64_t> x_, w_, y_;
  std::string packing_;
  std::optional<Padding> padding_;
  size_t workspace_ = 0;
  std::optional<size_t> sums_;
  mutable std::mutex mutex_;
  mutable std::optional<DnnPlan> aligned_, general_;
};

}  // namespace

OperationPtr Make(const gpu::Convolution& what, Libraries& libraries) {
  Support(gpu::IsActivation(what.epilogue.activation), "not an activation");
  const auto& axes = what.window.axes;
  if (what.groups > 1 || !std::ranges::all_of(axes, IsPointwise)) {
    return std::make_unique<Convolution>(what, libraries);
  }
  return Make(gpu::Product{.m = what.window.batch * axes[0].input * axes[1].input * axes[2].input,
                           .n = what.out_channels,
                           .k = what.in_channels,
                           .a = {.row = what.in_channels},
                           .b = {.row = what.out_channels},
                           .c = {.row = what.out_channels},
                           .epilogue = what.epilogue,
                           .tf32 = what.tf32},
              libraries);
}

}  // namespace rillet::cuda
