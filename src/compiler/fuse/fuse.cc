#include "compiler/fuse/fuse.h"

#include <algorithm>
#include <cmath>

#include "compiler/fuse/activation.h"
#include "compiler/fuse/attention.h"
#include "compiler/fuse/elementwise.h"
#include "compiler/fuse/norms.h"
#include "compiler/fuse/padding.h"
#include "compiler/fuse/prelu.h"
#include "compiler/fuse/product.h"
#include "compiler/rewrite.h"
#include "compiler/schedule/batch_loops.h"
#include "compiler/schedule/blocks.h"
#include "compiler/schedule/dilations.h"
#include "compiler/schedule/hoist.h"
#include "compiler/schedule/loop_caches.h"
#include "compiler/schedule/loop_lists.h"
#include "compiler/schedule/strides.h"
#include "compiler/walk.h"
#include "graph/op.h"

namespace rillet {
namespace {

using Channels = std::vector<double>;

// Grows a product into activation(product * scale + bias + residual), one consumer at a time. A
// consumer that only moves whole pixels is passed over, and runs afterwards.
class Epilogue {
 public:
  Epilogue(Product product, const Uses& uses)
      : product_(std::move(product)),
        nodes_(product_.nodes),
        uses_(uses),
        scale_(product_.channels, 1.0),
        bias_(product_.channels, 0.0) {
    while (true) {
      if ((activation_ = MatchActivation(nodes_.back(), uses_))) break;
      Node* next = uses_.only_consumer(nodes_.back());
      if (next == nullptr || next->outputs.empty() || !next->outputs[0].shape || !Absorb(*next))
        return;
      nodes_.push_back(next);
    }
    nodes_.insert(nodes_.end(), activation_->nodes.begin(), activation_->nodes.end());
  }

  // Empties the nodes that were merged, so that no later product absorbs one again.
  void Rewrite(Graph& graph) {
    const Node& anchor = *product_.nodes.back();
    const Shape fused_shape =
        product_.op == kFusedMatMulOp && moves_.empty() ? shape() : *anchor.outputs[0].shape;
    std::vector<Value> inputs = {product_.input, graph.AddConstant(anchor.name, product_.weights),
                                 graph.AddConstant(anchor.name, Vector(scale_, 1)),
                                 graph.AddConstant(anchor.name, Vector(bias_, 0))};
    if (residual_) inputs.push_back(Reshaped(graph, residual_, fused_shape));
    Attrs attrs = product_.attrs;
    if (product_.op == kFusedMatMulOp) attrs.Set("shape", PartialShape(fused_shape));
    if (activation_) {
      attrs.Set("activation", std::string(activation_->name));
      attrs.Set("alpha", activation_->alpha);
    }
    const Value fused =
        AddLike(graph, anchor, product_.op, std::move(inputs), std::move(attrs), fused_shape);
    Value result = fused;
    for (const Node* move : moves_) {
      std::vector<Value> operands = move->inputs;
      operands[0] = Reshaped(graph, result, *operands[0].fact().shape);
      result = AddLike(graph, *move, move->op->name, std::move(operands), move->attrs,
                       *move->outputs[0].shape);
    }
    Substitute(graph, nodes_, result);
    fused.node->controls = result.node->controls;
    for (Node* node : std::span(nodes_).first(nodes_.size() - 1))
      *node = {.op = FindOp("NoOp"), .id = node->id};
  }

 private:
  const Shape& shape() const { return *nodes_.back()->outputs[0].shape; }

  // Empty if every channel is `neutral`.
  static Tensor Vector(const Channels& channels, double neutral) {
    const bool needed =
        std::ranges::any_of(channels, [&](double value) { return value != neutral; });
    Tensor vector(DType::kFloat32, {needed ? std::ssize(channels) : 0});
    std::copy_n(channels.begin(), vector.size(), vector.data<float>());
    return vector;
  }

  // A constant's value for each channel, if it is the same in every row.
  std::optional<Channels> PerChannel(Value value) const {
    const Tensor& constant = value.fact().value;
    if (constant.dtype() != DType::kFloat32 || constant.size() == 0 ||
        product_.channels % constant.size() != 0)
      return std::nullopt;
    Shape dims = constant.shape();
    while (dims.rank() > 0 && dims[0] == 1) dims.Erase(0);
    if (dims.rank() > shape().rank() || dims != shape().From(shape().rank() - dims.rank()))
      return std::nullopt;
    Channels channels(product_.channels);
    for (size_t i = 0; i < channels.size(); ++i)
      channels[i] = constant.data<float>()[i % constant.size()];
    return channels;
  }

  // value -> value * times + plus. Weights that were scaled to infinity would give other NaNs.
  bool Apply(const Channels& times, const Channels& plus) {
    Channels scale = scale_;
    Channels bias = bias_;
    for (size_t i = 0; i < scale.size(); ++i) {
      scale[i] *= times[i];
      bias[i] = bias[i] * times[i] + plus[i];
      if (!std::isfinite(static_cast<float>(scale[i])) ||
          !std::isfinite(static_cast<float>(bias[i])) || (residual_ && times[i] != 1))
        return false;
    }
    scale_ = std::move(scale);
    bias_ = std::move(bias);
    return true;
  }

  bool MovesPixels(const Node& next) const {
    const Shape& moved = *next.outputs[0].shape;
    const Tensor* block = next.Is("BatchToSpaceND") ? &next.inputs[1].fact().value : nullptr;
    const bool moves =
        next.Is("Squeeze") || (block && block->valid() && block->size() + 1 < shape().rank());
    // Reshapes are replayed only to shapes that are known.
    return moves && shape().known() == moved.known() && moved.rank() > 0 &&
           shape().back() == product_.channels && moved.back() == product_.channels;
  }

  bool Absorb(const Node& next) {
    const bool first = next.inputs[0].node == nodes_.back();
    const bool fixed = shape().known() && next.outputs[0].shape->known();
    if (fixed && (next.Is("Reshape") || next.Is("Squeeze") || next.Is("ExpandDims"))) return first;
    if (first && MovesPixels(next)) {
      moves_.push_back(&next);
      return true;
    }
    if (*next.outputs[0].shape != shape()) return false;
    if (next.op->name.starts_with("FusedBatchNorm")) return first && AbsorbBatchNorm(next);
    if (next.inputs.size() != 2) return false;

    const bool adds =
        next.Is("Add") || next.Is("AddV2") ||
        (next.Is("BiasAdd") && first && next.attrs["data_format"].AsString() == "NHWC");
    const Value other = next.inputs[first ? 1 : 0];
    std::optional<Channels> constant = PerChannel(other);
    if (!constant) {
      if (!adds || !fixed || !moves_.empty() || residual_ || other.fact().shape != shape())
        return false;
      residual_ = other;
      return true;
    }
    const auto all = [&](double value) { return Channels(product_.channels, value); };
    if (adds) return Apply(all(1), *constant);
    if (next.Is("Mul")) return Apply(*constant, all(0));
    if (next.Is("Sub") && !first) return Apply(all(-1), *constant);
    for (double& value : *constant) value = next.Is("Sub") ? -value : 1 / value;
    if (next.Is("Sub")) return Apply(all(1), *constant);
    return next.Is("RealDiv") && first && Apply(*constant, all(0));
  }

  bool AbsorbBatchNorm(const Node& norm) {
    if (norm.attrs["is_training"].AsBool() || norm.attrs["data_format"].AsString() != "NHWC")
      return false;
    if (!uses_.mergeable(&norm)) return false;
    auto times = PerChannel(norm.inputs[1]);
    auto plus = PerChannel(norm.inputs[2]);
    const auto mean = PerChannel(norm.inputs[3]);
    const auto variance = PerChannel(norm.inputs[4]);
    if (!times || !plus || !mean || !variance) return false;
    for (size_t i = 0; i < times->size(); ++i) {
      (*times)[i] /= std::sqrt((*variance)[i] + norm.attrs["epsilon"].AsFloat());
      (*plus)[i] -= (*mean)[i] * (*times)[i];
    }
    return Apply(*times, *plus);
  }

  const Product product_;
  std::vector<Node*> nodes_;
  std::vector<const Node*> moves_;
  const Uses& uses_;
  Channels scale_;
  Channels bias_;
  Value residual_;
  std::optional<ActivationMatch> activation_;
};

void FuseEpilogues(Graph& graph, FuseFor device) {
  const Uses uses(graph);
  const size_t count = graph.nodes().size();
  for (size_t id = 0; id < count; ++id) {
    if (std::optional<Product> product = MatchProduct(*graph.nodes()[id], uses, device))
      Epilogue(*std::move(product), uses).Rewrite(graph);
  }
  if (graph.nodes().size() > count) graph = Extractor::Reordered(graph);
}

// `loop_threads` is how many threads may share the graph's own loops, or 0 to leave them whole.
void FuseWithin(Graph& graph, FuseFor device, int loop_threads) {
  UpdateCachesInPlace(graph);
  ReadListsInPlace(graph);
  if (loop_threads > 0) {
    StackListsInPlace(graph);
    SplitLoopsByBatch(graph, loop_threads);
  }
  HoistProducts(graph);
  for (const auto& node : graph.nodes()) {
    for (auto& region : node->regions) {
      auto fused = std::make_shared<Graph>(Extractor::Reordered(*region));
      FuseWithin(*fused, device, 0);
      region = std::move(fused);
    }
  }
  FuseLayerNorms(graph);
  FuseAttention(graph);
  if (device == FuseFor::kCpu) {
    RestoreDilations(graph);
    FuseSlopes(graph);
    AbsorbPoolPadding(graph);
  }
  FuseEpilogues(graph, device);
  SinkStrides(graph);
  if (device == FuseFor::kCpu) FuseBlocks(graph);
  FuseChains(graph);
}

}  // namespace

void FuseForCpu(Graph& graph, int threads) { FuseWithin(graph, FuseFor::kCpu, threads); }

void FuseForGpu(Graph& graph) { FuseWithin(graph, FuseFor::kGpu, 0); }

}  // namespace rillet
