// A fused product computes activation(sums * scale + bias + residual), in that order. The graph's
// own ops go there only if that keeps their order and their rounding. The one exception is a batch
// norm, whose factors and offsets are merged with the bias before it.
#include <algorithm>
#include <cmath>

#include "compiler/fuse/activation.h"
#include "compiler/match.h"
#include "compiler/passes.h"
#include "graph/op.h"

namespace rillet {
namespace {

using Channels = std::vector<double>;

// sums -> sums * scale + bias
struct Affine {
  void Then(std::string_view op, const Channels& operand) {
    for (size_t i = 0; i < scale.size(); ++i) {
      const double factor = op == "Mul" ? operand[i] : op == "RealDiv" ? 1 / operand[i] : 1;
      scale[i] *= factor;
      bias[i] = bias[i] * factor + (op == "AddV2" ? operand[i] : op == "Sub" ? -operand[i] : 0);
    }
  }
  // Weights that were scaled to infinity would give other NaNs.
  bool finite() const {
    const auto fits = [](double value) { return std::isfinite(static_cast<float>(value)); };
    return std::ranges::all_of(scale, fits) && std::ranges::all_of(bias, fits);
  }

  Channels scale, bias;
};

bool IsAll(const Channels& channels, double wanted) {
  return std::ranges::all_of(channels, [&](double value) { return value == wanted; });
}

// Multiplying by one of these does not round.
bool IsPowerOfTwo(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5 && std::abs(exponent) <= 16;
}

// Whether the node's output is soon rounded or compared, so that its last bit may matter.
bool FeedsAStep(const Node* node, const Rewriter& graph, int depth = 3) {
  constexpr size_t kMaxConsumers = 8;
  const auto consumers = graph.consumers(node);
  return std::ranges::any_of(
      consumers.first(std::min(consumers.size(), kMaxConsumers)), [&](const Node* next) {
        if (!next->op->Has(kElementwise | kReshapes)) return false;
        const DType dtype = next->outputs[0].dtype;
        return next->IsOneOf({"Floor", "Ceil", "Round", "Rint", "Sign", "FloorDiv", "FloorMod"}) ||
               DTypeName(dtype).find("float") == std::string_view::npos ||
               (depth > 1 && FeedsAStep(next, graph, depth - 1));
      });
}

// Grows one fused product, a consumer at a time. A consumer that only moves whole pixels is passed
// over, and runs afterwards.
class Epilogue {
 public:
  Epilogue(Node& product, Rewriter& graph)
      : graph_(graph),
        product_(product),
        channels_(CountChannels(product)),
        affine_{Read(product.inputs[kScaleInput], 1), Read(product.inputs[kBiasInput], 0)},
        nodes_{&product} {
    if (product.inputs.size() > kResidualInput) residual_ = product.inputs[kResidualInput];
  }

  void Rewrite() {
    std::optional<ActivationMatch> activation;
    // Views at the end are left where they are.
    size_t absorbed = 1;
    while (!(activation = MatchActivation(nodes_.back(), graph_))) {
      Node* next = Next(nodes_.back());
      if (next == nullptr) break;
      if (IsView(*next)) {
        nodes_.push_back(next);
      } else if (Absorb(*next)) {
        absorbed = nodes_.size();
      } else {
        break;
      }
    }
    Attrs attrs = product_.attrs;
    if (activation) {
      nodes_.insert(nodes_.end(), activation->nodes.begin(), activation->nodes.end());
      attrs.Set("activation", std::string(activation->name));
      attrs.Set("alpha", activation->alpha);
    } else {
      nodes_.resize(absorbed);
    }
    if (nodes_.size() > 1) Replace(std::move(attrs));
  }

 private:
  static int64_t CountChannels(const Node& product) {
    if (!product.Is(kFusedMatMulOp)) return product.outputs[0].shape->back();
    return Shape(product.attrs["columns"].AsInts()).elements();
  }

  Channels Read(Value vector, double neutral) const {
    const Tensor values = vector.fact().Read();
    return values.size() == 0 ? Channels(channels_, neutral)
                              : Channels(values.data<float>(), values.data<float>() + channels_);
  }

  // Empty if every channel is `neutral`.
  Value AddVector(const Channels& channels, double neutral) {
    Tensor vector(DType::kFloat32, {IsAll(channels, neutral) ? 0 : channels_});
    std::copy_n(channels.begin(), vector.size(), vector.data<float>());
    return graph_.AddConstant(product_, vector);
  }

  void Replace(Attrs attrs) {
    std::vector<Value> inputs = {product_.inputs[0], product_.inputs[1],
                                 AddVector(affine_.scale, 1), AddVector(affine_.bias, 0)};
    if (residual_) inputs.push_back(residual_);
    attrs.Set("N", residual_ ? 1 : 0);
    Value result = graph_.Add(nodes_, product_.op->name, std::move(inputs), std::move(attrs));
    // The old node has the right symbols, and a shape even if its input has none.
    result.node->outputs[0].shape = product_.outputs[0].shape;
    for (Node* move : nodes_) {
      if (!move->Is("BatchToSpaceND")) continue;
      std::vector<Value> operands = move->inputs;
      operands[0] = graph_.Reshaped(result, operands[0]);
      result = graph_.Add(*move, move->op->name, std::move(operands), move->attrs);
      result.node->outputs[0].shape = move->outputs[0].shape;
    }
    graph_.Replace(nodes_.back()->output(), graph_.Reshaped(result, nodes_.back()->output()));
  }

  Node* Next(const Node* node) const {
    Node* next = graph_.only_consumer(node);
    return next != nullptr && !next->outputs.empty() && IsFloat(next->output()) ? next : nullptr;
  }

  const Shape& shape() const { return *nodes_.back()->outputs[0].shape; }

  bool IsView(const Node& next) const {
    if (next.inputs[0].node != nodes_.back()) return false;
    if (!next.Is("BatchToSpaceND")) return IsReshape(next);
    const Tensor& block = next.inputs[1].fact().value;
    return block.valid() && block.size() + 1 < shape().rank() && shape().back() == channels_;
  }

  // A constant's value for each channel, if it is the same in every row.
  std::optional<Channels> PerChannel(Value value) const {
    if (!value.fact().is_constant() || !IsFixedFloat(value.fact())) return std::nullopt;
    Shape dims = *value.shape();
    while (dims.rank() > 0 && dims[0] == 1) dims.Erase(0);
    if (channels_ % dims.elements() != 0 || dims.rank() > shape().rank() ||
        dims != shape().From(shape().rank() - dims.rank()))
      return std::nullopt;
    const Tensor constant = value.fact().Read();
    Channels channels(channels_);
    for (int64_t i = 0; i < channels_; ++i)
      channels[i] = constant.data<float>()[i % constant.size()];
    return channels;
  }

  // What `node` combines `previous` with, if it is an op that keeps the shape and has that first or
  // may have it in either place.
  Value OperandOf(const Node& node, const Node* previous) const {
    if (node.outputs[0].shape != shape()) return {};
    const bool commutes = node.IsOneOf({"AddV2", "Mul"});
    if (!commutes && !node.IsOneOf({"Sub", "RealDiv"})) return {};
    return node.inputs[0].node == previous ? node.inputs[1] : commutes ? node.inputs[0] : Value();
  }

  bool Absorb(Node& next) {
    if (residual_) return false;
    if (IsBatchNorm(next)) return AbsorbBatchNorm(next);
    const Value other = OperandOf(next, nodes_.back());
    if (!other) return false;
    if (AbsorbSpelledBatchNorm(next)) return true;
    const std::optional<Channels> constant = PerChannel(other);
    if (constant && IsExact(next, *constant)) {
      Affine affine = affine_;
      affine.Then(next.op->name, *constant);
      return Take(std::move(affine), {{&next}});
    }
    const auto moves = [](const Node* node) { return node->Is("BatchToSpaceND"); };
    if (!next.Is("AddV2") || other.shape() != shape() || std::ranges::any_of(nodes_, moves))
      return false;
    residual_ = other;
    nodes_.push_back(&next);
    return true;
  }

  // Whether the epilogue would round just as the op does. A GPU scales the weights, not the sums.
  bool IsExact(const Node& op, const Channels& operand) const {
    const bool unbiased = IsAll(affine_.bias, 0);
    if (op.IsOneOf({"AddV2", "Sub"})) return unbiased;
    return std::ranges::all_of(operand, IsPowerOfTwo) ||
           (op.Is("Mul") && unbiased && IsAll(affine_.scale, 1) && !graph_.context().for_gpu);
  }

  bool Take(Affine affine, std::span<Node* const> nodes) {
    if (!affine.finite()) return false;
    affine_ = std::move(affine);
    nodes_.insert(nodes_.end(), nodes.begin(), nodes.end());
    return true;
  }

  bool AbsorbBatchNorm(Node& norm) {
    if (norm.inputs[0].node != nodes_.back() || norm.attrs["is_training"].AsBool() ||
        IsChannelsFirst(norm) || !graph_.mergeable(&norm))
      return false;
    const auto gamma = PerChannel(norm.inputs[1]), beta = PerChannel(norm.inputs[2]);
    const auto mean = PerChannel(norm.inputs[3]);
    auto deviation = PerChannel(norm.inputs[4]);
    if (!gamma || !beta || !mean || !deviation) return false;
    for (double& value : *deviation) value = std::sqrt(value + norm.attrs["epsilon"].AsFloat());
    Affine affine = affine_;
    affine.Then("Sub", *mean);
    affine.Then("RealDiv", *deviation);
    affine.Then("Mul", *gamma);
    affine.Then("AddV2", *beta);
    return Take(std::move(affine), {{&norm}});
  }

  // Perhaps a mean taken off, one or two factors, and an offset; each with a number for each
  // channel.
  bool AbsorbSpelledBatchNorm(Node& first) {
    Affine affine = affine_;
    std::vector<Node*> nodes = {nodes_.back()};
    int factors = 0;
    for (Node* node = &first; node != nullptr; node = Next(node)) {
      const Value operand = OperandOf(*node, nodes.back());
      const auto constant = operand && channels_ > 1 && IsKnown(operand.shape()) &&
                                    operand.shape()->elements() == channels_
                                ? PerChannel(operand)
                                : std::nullopt;
      if (!constant) return false;
      affine.Then(node->op->name, *constant);
      nodes.push_back(node);
      if (node->IsOneOf({"Mul", "RealDiv"})) {
        if (++factors > 2) return false;
      } else if (factors > 0) {
        return !FeedsAStep(node, graph_) && Take(std::move(affine), std::span(nodes).subspan(1));
      } else if (node != &first || !node->Is("Sub")) {
        return false;
      }
    }
    return false;
  }

  Rewriter& graph_;
  Node& product_;
  const int64_t channels_;
  Affine affine_;
  Value residual_;
  // The product, and what it takes in.
  std::vector<Node*> nodes_;
};

}  // namespace

void FuseEpilogues(Rewriter& graph) {
  graph.ForEach([&](Node& node) {
    if (node.IsOneOf({kFusedMatMulOp, kFusedConvOp, kFusedTransposeOp}) && IsFloat(node.output()) &&
        node.attrs["activation"].AsString().empty() &&
        (node.Is(kFusedMatMulOp) || node.outputs[0].shape->back() > 0))
      Epilogue(node, graph).Rewrite();
  });
}

}  // namespace rillet
