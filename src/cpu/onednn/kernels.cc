// Describes our convolutions, products and poolings to oneDNN.
#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/shape_rules.h"
#include "cpu/accelerated.h"
#include "cpu/onednn/onednn.h"

namespace rillet::cpu {
namespace {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

constexpr auto kFloat = dnnl::memory::data_type::f32;
// Makes a description that oneDNN cannot serve empty, where it would throw.
constexpr bool kAllowEmpty = true;
// oneDNN computes many sizes and byte offsets in `int`.
constexpr int64_t kMaxElements = int64_t{1} << 29;

Layout AnyLayout(const Layout& plain) { return {plain.get_dims(), kFloat, Tag::any}; }

std::string Describe(const Layout& layout) {
  std::string text;
  for (const Dims& part : {layout.get_dims(), layout.get_padded_dims(), layout.get_strides(),
                           layout.get_inner_blks(), layout.get_inner_idxs()}) {
    absl::StrAppend(&text, absl::StrJoin(part, ","), ";");
  }
  return text;
}

bool IsFast(const dnnl::primitive_desc_base& description) {
  return description && !absl::StrContains(description.impl_info_str(), "ref");
}

// Activations are not among the steps: oneDNN's turn NaN into a number.
dnnl::primitive_attr Attributes(const ThreadPool& pool, const Epilogue& epilogue,
                                const Layout& output) {
  dnnl::post_ops steps;
  if (epilogue.residual) steps.append_binary(dnnl::algorithm::binary_add, output);

  dnnl::primitive_attr attributes = BeginPrimitive(pool);
  attributes.set_post_ops(steps);
  return attributes;
}

// What oneDNN calls a contraction's operands.
struct Roles {
  int input = DNNL_ARG_SRC;
  int weights = DNNL_ARG_WEIGHTS;
  int output = DNNL_ARG_DST;
};

class OneDnnContraction final : public Contraction {
 public:
  // `weights` and `output` are the caller's layouts; the primitive may have chosen others.
  OneDnnContraction(const ThreadPool& pool, const dnnl::primitive_desc_base& description,
                    Roles roles, const Layout& weights, const Layout& output,
                    const Epilogue& epilogue)
      : primitive_(description),
        roles_(roles),
        epilogue_(epilogue),
        output_floats_(static_cast<int64_t>(output.get_size() / sizeof(float))) {
    size_t scratch = primitive_.scratch_bytes();
    if (const Layout packed = primitive_.layout(roles.weights); packed != weights) {
      pack_ = MakeReorder(pool, weights, packed);
      packed_bytes_ = packed.get_size();
      packed_layout_ = Describe(weights) + Describe(packed);
      scratch = std::max(scratch, pack_->scratch_bytes());
    }
    if (const Layout blocked = primitive_.layout(roles.output); blocked != output) {
      unpack_ = MakeReorder(pool, blocked, output);
      blocked_at_ = RoundUp(std::max(scratch, unpack_->scratch_bytes()), 64);
      scratch = blocked_at_ + blocked.get_size();
    }
    scratch_bytes_ = scratch;
  }

  std::string implementation() const override { return primitive_.implementation(); }
  size_t scratch_bytes() const override { return scratch_bytes_; }
  size_t packed_bytes() const override { return packed_bytes_; }
  std::string packed_layout() const override { return packed_layout_; }

  void Pack(ThreadPool& pool, const void* weights, void* packed, void* scratch) const override {
    pack_->Run(pool, scratch, {{{DNNL_ARG_FROM, weights}, {DNNL_ARG_TO, packed}}});
  }

  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    void* output = unpack_ ? static_cast<std::byte*>(scratch) + blocked_at_ : operands.output;
    Primitive::Argument arguments[5] = {{roles_.input, operands.input},
                                        {roles_.weights, operands.weights},
                                        {roles_.output, output}};
    size_t count = 3;
    if (epilogue_.bias) arguments[count++] = {DNNL_ARG_BIAS, operands.bias};
    if (epilogue_.residual) {
      arguments[count++] = {DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, operands.residual};
    }
    primitive_.Run(pool, scratch, {arguments, count});
    if (unpack_) {
      unpack_->Run(pool, scratch, {{{DNNL_ARG_FROM, output}, {DNNL_ARG_TO, operands.output}}});
    }
    if (epilogue_.activation == Activation::kNone) return;
    pool.ParallelFor(output_floats_, 1, [&](int64_t begin, int64_t end) {
      epilogue_.Activate(static_cast<float*>(operands.output) + begin, end - begin);
    });
  }

 private:
  Primitive primitive_;
  std::optional<Primitive> pack_;
  std::optional<Primitive> unpack_;
  Roles roles_;
  Epilogue epilogue_;
  int64_t output_floats_;
  std::string packed_layout_;
  size_t packed_bytes_ = 0;
  size_t blocked_at_ = 0;
  size_t scratch_bytes_ = 0;
};

std::unique_ptr<Contraction> IfFast(const ThreadPool& pool,
                                    const dnnl::primitive_desc_base& description, Roles roles,
                                    const Layout& weights, const Layout& output,
                                    const Epilogue& epilogue = {}) {
  if (!IsFast(description)) return nullptr;
  return std::make_unique<OneDnnContraction>(pool, description, roles, weights, output, epilogue);
}

// Whether oneDNN can be trusted with the window. Its kernels unroll over taps and padding.
bool IsOrdinary(const Window& window, int64_t in_channels, int64_t out_channels) {
  constexpr int64_t kMaxReach = 1 << 14;
  const int64_t inputs = window.input_pixels() * in_channels;
  const int64_t outputs = window.output_pixels() * out_channels;
  return inputs > 0 && outputs > 0 && std::max(inputs, outputs) / window.batch < kMaxElements &&
         window.batch < kMaxElements &&
         std::ranges::all_of(
             window.axes,
             [](const WindowAxis& axis) {
               return std::max({axis.extent(), axis.stride, axis.before, axis.after()}) <=
                      kMaxReach;
             });
}

// A window in oneDNN's terms, with two axes unless it needs three.
struct Sliding {
  Sliding(const Window& window, int64_t in_channels, int64_t out_channels) {
    const WindowAxis& depth = window.axes[0];
    const bool flat = depth.input == 1 && depth.output == 1 && depth.taps == 1 && depth.before == 0;
    Dims from = {window.batch, in_channels};
    Dims to = {window.batch, out_channels};
    for (const WindowAxis& axis : std::span(window.axes).subspan(flat ? 1 : 0)) {
      from.push_back(axis.input);
      to.push_back(axis.output);
      taps.push_back(axis.taps);
      strides.push_back(axis.stride);
      gaps.push_back(axis.taps > 1 ? axis.dilation - 1 : 0);
      before.push_back(axis.before);
      after.push_back(axis.after());
    }
    input = {from, kFloat, flat ? Tag::nhwc : Tag::ndhwc};
    output = {to, kFloat, flat ? Tag::nhwc : Tag::ndhwc};
  }

  Layout input, output;
  Dims taps, strides, gaps, before, after;
};

Layout FilterLayout(const Convolution& c, const Dims& taps) {
  const bool flat = taps.size() == 2;
  Dims dims = {c.out_channels / c.groups, c.in_channels / c.groups};
  dims.insert(dims.end(), taps.begin(), taps.end());
  if (c.groups == 1) return {dims, kFloat, flat ? Tag::hwio : Tag::dhwio};
  dims.insert(dims.begin(), c.groups);
  return {dims, kFloat, flat ? Tag::hwigo : Tag::dhwigo};
}

Layout MatrixLayout(const MatMul& product, const MatMul::Matrices& matrices, int64_t rows,
                    int64_t columns) {
  Dims dims(product.batch.begin(), product.batch.end());
  Dims strides(matrices.batch.begin(), matrices.batch.end());
  dims.insert(dims.end(), {rows, columns});
  strides.insert(strides.end(), {matrices.row, matrices.column});
  // oneDNN repeats along an axis of one, which should have the stride of a dense layout.
  for (int axis = product.batch.rank() - 1; axis >= 0; --axis) {
    if (strides[axis] != 0) continue;
    dims[axis] = 1;
    for (size_t inner = axis + 1; inner < dims.size(); ++inner) {
      strides[axis] = std::max(strides[axis], dims[inner] * strides[inner]);
    }
  }
  return {dims, kFloat, strides, kAllowEmpty};
}

class OneDnnPooling final : public Pooler {
 public:
  explicit OneDnnPooling(const dnnl::primitive_desc_base& description) : primitive_(description) {}

  std::string implementation() const override { return primitive_.implementation(); }
  size_t scratch_bytes() const override { return primitive_.scratch_bytes(); }
  void Run(ThreadPool& pool, const void* input, void* output, void* scratch) const override {
    primitive_.Run(pool, scratch, {{{DNNL_ARG_SRC, input}, {DNNL_ARG_DST, output}}});
  }

 private:
  Primitive primitive_;
};

}  // namespace

std::unique_ptr<Contraction> OneDnnConvolution(const ThreadPool& pool, const Convolution& c) {
  if (!IsOrdinary(c.window, c.in_channels, c.out_channels)) return nullptr;
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const Sliding s(c.window, c.in_channels, c.out_channels);
  const Layout filter = FilterLayout(c, s.taps);
  const Layout packed = AnyLayout(filter);
  const Layout bias = c.epilogue.bias ? Layout({c.out_channels}, kFloat, Tag::a) : Layout();
  const dnnl::primitive_attr attributes = Attributes(pool, c.epilogue, s.output);
  const bool infers = c.result == Convolution::Result::kOutput;
  const dnnl::convolution_forward::primitive_desc forward(
      Engine(), infers ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training,
      kDirect, s.input, packed, bias, s.output, s.strides, s.gaps, s.before, s.after, attributes,
      kAllowEmpty);
  if (infers || !forward) return IfFast(pool, forward, {}, filter, s.output, c.epilogue);

  if (c.result == Convolution::Result::kInputGradient) {
    const dnnl::convolution_backward_data::primitive_desc backward(
        Engine(), kDirect, s.input, packed, s.output, s.strides, s.gaps, s.before, s.after, forward,
        attributes, kAllowEmpty);
    return IfFast(pool, backward, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}, filter,
                  s.input);
  }
  const dnnl::convolution_backward_weights::primitive_desc backward(
      Engine(), kDirect, s.input, packed, s.output, s.strides, s.gaps, s.before, s.after, forward,
      attributes, kAllowEmpty);
  return IfFast(pool, backward, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}, s.output,
                filter);
}

std::unique_ptr<Contraction> OneDnnMatMul(const ThreadPool& pool, const MatMul& p) {
  if (p.batch.rank() + 2 > DNNL_MAX_NDIMS || std::max({p.m, p.n, p.k}) >= kMaxElements) {
    return nullptr;
  }
  const Layout a = MatrixLayout(p, p.a, p.m, p.k);
  const Layout b = MatrixLayout(p, p.b, p.k, p.n);
  const Layout c = MatrixLayout(p, p.c, p.m, p.n);
  if (!a || !b || !c) return nullptr;
  Layout bias;
  if (p.epilogue.bias) {
    Dims dims(c.get_ndims(), 1);
    dims.back() = p.n;
    bias = Layout(dims, kFloat, Dims());
  }
  const dnnl::matmul::primitive_desc description(Engine(), a, p.reuses_b ? AnyLayout(b) : b, bias,
                                                 c, Attributes(pool, p.epilogue, c), kAllowEmpty);
  return IfFast(pool, description, {}, b, c, p.epilogue);
}

std::unique_ptr<Pooler> OneDnnPooler(const ThreadPool& pool, const Pooling& pooling) {
  if (!IsOrdinary(pooling.window, pooling.channels, pooling.channels)) return nullptr;
  const Sliding s(pooling.window, pooling.channels, pooling.channels);
  const dnnl::pooling_forward::primitive_desc description(
      Engine(), dnnl::prop_kind::forward_inference,
      pooling.kind == Pooling::Kind::kMax ? dnnl::algorithm::pooling_max
                                          : dnnl::algorithm::pooling_avg_exclude_padding,
      s.input, s.output, s.strides, s.taps, s.gaps, s.before, s.after, BeginPrimitive(pool),
      kAllowEmpty);
  return IsFast(description) ? std::make_unique<OneDnnPooling>(description) : nullptr;
}

}  // namespace rillet::cpu
