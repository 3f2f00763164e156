#include "compiler/fuse/attention.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/rewrite.h"
#include "compiler/uses.h"
#include "compiler/walk.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

// With fewer, arranging the keys and values costs more than fusing saves.
constexpr int64_t kMinQueries = 8;
// Stand for the axes of an ellipsis, and so differ from any letter.
constexpr std::string_view kBatchLabels = "0123456789";

// A tensor whose axes have names, and lie somewhere in `value`.
struct Labelled {
  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t dim(char label) const {
    return Has(label) ? shape[static_cast<int>(labels.find(label))] : 1;
  }
  // Zero where it is repeated.
  int64_t stride(char label) const {
    return dim(label) > 1 ? strides[static_cast<int>(labels.find(label))] : 0;
  }
  bool IsDenseAlong(char label) const { return dim(label) == 1 || stride(label) == 1; }
  std::string Without(std::string_view others) const {
    std::string rest = labels;
    std::erase_if(rest, [&](char label) { return others.find(label) != std::string_view::npos; });
    return rest;
  }
  Attr StridesAlong(std::string_view wanted) const {
    std::vector<Attr> result;
    for (const char label : wanted) result.emplace_back(stride(label));
    return result;
  }

  Value value;
  std::string labels;
  Shape shape;
  Shape strides;
};

Labelled Dense(Value value, std::string labels) {
  return {value, std::move(labels), *value.fact().shape, Strides(*value.fact().shape)};
}

std::optional<std::string> Equation(const Node& node) {
  if (node.inputs.size() != 2) return std::nullopt;
  if (node.Is("Einsum")) return node.attrs["equation"].AsString();
  const bool plain = node.Is("MatMul");
  if (!plain && !node.Is("BatchMatMul") && !node.Is("BatchMatMulV2") && !node.Is("BatchMatMulV3"))
    return std::nullopt;
  return absl::StrCat(node.attrs[plain ? "transpose_a" : "adj_x"].AsBool() ? "...ki" : "...ik",
                      node.attrs[plain ? "transpose_b" : "adj_y"].AsBool() ? ",...jk" : ",...kj",
                      "->...ij");
}

// A product's two operands and its result; or nothing.
std::vector<Labelled> LabelProduct(Node& node) {
  const std::optional<std::string> equation = Equation(node);
  if (!equation) return {};
  const std::vector<std::string> terms =
      absl::StrSplit(absl::StrReplaceAll(*equation, {{"...", "."}, {"->", ","}, {" ", ""}}), ',');
  std::vector<Labelled> tensors;
  for (const Value value : {node.inputs[0], node.inputs[1], node.output()}) {
    if (terms.size() != 3 || !IsFixedFloat(value.fact())) return {};
    const std::string& term = terms[tensors.size()];
    const size_t rank = value.fact().shape->rank();
    if (rank > kBatchLabels.size() || rank + 1 < term.size() ||
        term.find_first_of(kBatchLabels) != std::string::npos)
      return {};
    std::string labels = absl::StrReplaceAll(
        term,
        {{".", kBatchLabels.substr(kBatchLabels.size() - std::min(rank, rank + 1 - term.size()))}});
    const auto is_unique = [&](char label) { return std::ranges::count(labels, label) == 1; };
    if (labels.size() != rank || !std::ranges::all_of(labels, is_unique)) return {};
    tensors.push_back(Dense(value, std::move(labels)));
  }
  return tensors;
}

std::optional<std::vector<int64_t>> Permutation(const Node& node) {
  if (!node.Is("Transpose") || !node.inputs[1].fact().value.valid() ||
      !IsFixedFloat(node.inputs[0].fact()) || !IsFixedFloat(node.outputs[0]))
    return std::nullopt;
  std::vector<int64_t> order = Ints(node.inputs[1].fact().value);
  for (int64_t& axis : order) axis = NormalizeAxis(axis, static_cast<int>(order.size()));
  return order;
}

std::optional<float> ScalarConstant(Value value) {
  const Tensor& constant = value.fact().value;
  if (constant.dtype() != DType::kFloat32 || constant.size() != 1) return std::nullopt;
  return *constant.data<float>();
}

class AttentionMatcher {
 public:
  AttentionMatcher(Node& softmax, const Uses& uses) : softmax_(softmax), uses_(uses) {}

  void Rewrite(Graph& graph) {
    if (!MatchScores() || !MatchMixing()) return;
    const std::string batch = scores_.labels.substr(0, scores_.labels.size() - 2);
    ReadThroughTranspose(queries_, depth_);
    ReadThroughTranspose(keys_, std::nullopt);
    ReadThroughTranspose(values_, width_);
    WriteThroughTranspose();
    if (!queries_.IsDenseAlong(depth_) || !values_.IsDenseAlong(width_) ||
        !output_.IsDenseAlong(width_))
      return;

    const std::string& mixed = weights_.labels;
    const std::string mixed_batch = mixed.substr(0, batch.size());
    const char query = scores_.labels[batch.size()], key = scores_.labels.back();
    std::vector<Value> inputs = {queries_.value, keys_.value, values_.value};
    Attrs attrs = {
        {"scores", PartialShape(scores_.shape)},
        {"depth", queries_.dim(depth_)},
        {"width", values_.dim(width_)},
        {"scale", scale_},
        {"query_strides", queries_.StridesAlong(batch + query + depth_)},
        {"key_strides", keys_.StridesAlong(batch + depth_ + key)},
        {"value_strides", values_.StridesAlong(mixed_batch + mixed.back() + width_)},
        {"output_strides", output_.StridesAlong(mixed_batch + mixed[batch.size()] + width_)},
        {"shape", PartialShape(output_.shape)}};
    if (mask_) {
      inputs.push_back(mask_);
      const std::string labels =
          scores_.labels.substr(scores_.labels.size() - mask_.fact().shape->rank());
      attrs.Set("mask_strides", Dense(mask_, labels).StridesAlong(scores_.labels));
      attrs.Set("masked_score", masked_score_);
    }
    Substitute(graph, nodes_,
               AddLike(graph, softmax_, "_RilletAttention", std::move(inputs), std::move(attrs),
                       output_.shape));
  }

 private:
  // Whether only the next step uses the value, which has the scores' shape.
  bool IsPrivateScores(Value value) const {
    return uses_.only_consumer(value.node) != nullptr && IsFixedFloat(value.fact()) &&
           value.fact().shape == softmax_.outputs[0].shape;
  }

  // The scores before `node` scaled them, or null.
  Value Unscaled(const Node& node) {
    if (!node.Is("Mul") && !node.Is("RealDiv")) return {};
    const int first = node.Is("Mul") && ScalarConstant(node.inputs[0]) ? 1 : 0;
    const std::optional<float> factor = ScalarConstant(node.inputs[1 - first]);
    if (!factor) return {};
    scale_ = node.Is("Mul") ? scale_ * *factor : scale_ / *factor;
    scaled_ = true;
    return std::isnormal(scale_) ? node.inputs[first] : Value();
  }

  // Whether it is a product or a scaling of one, and not a mask.
  bool LooksLikeScores(Value value) const {
    if (!IsPrivateScores(value)) return false;
    const Node& node = *value.node;
    if (Equation(node)) return true;
    return (node.Is("Mul") || node.Is("RealDiv")) &&
           std::ranges::any_of(node.inputs,
                               [](Value input) { return Equation(*input.node).has_value(); });
  }

  // The scores before `node` masked them, or null.
  Value Unmasked(const Node& node) {
    const bool adds = node.Is("Add") || node.Is("AddV2");
    if (adds) {
      // A small shift, which some libraries add for old compilers' sake, changes no softmax.
      const std::optional<float> shift = ScalarConstant(node.inputs[1]);
      if (shift && std::abs(*shift) <= 1) return node.inputs[0];
    }
    if (mask_ || (!adds && !node.Is("SelectV2"))) return {};
    const int scores = adds && LooksLikeScores(node.inputs[0]) ? 0 : 1;
    mask_ = node.inputs[1 - scores];
    const std::optional<float> masked = adds ? 0 : ScalarConstant(node.inputs[2]);
    const PartialShape& shape = mask_.fact().shape;
    if (!masked || !IsKnown(shape) || shape->rank() == 0 ||
        shape->back() != node.outputs[0].shape->back())
      return {};
    masked_score_ = *masked;
    return node.inputs[scores];
  }

  bool MatchScores() {
    Value scores = softmax_.inputs[0];
    while (scores && IsPrivateScores(scores) && !Equation(*scores.node)) {
      Node& node = *scores.node;
      nodes_.push_back(&node);
      // The kernel scales first.
      if (node.Is("Mul") || node.Is("RealDiv")) {
        scores = Unscaled(node);
      } else {
        scores = scaled_ ? Value() : Unmasked(node);
      }
    }
    if (!scores || !IsPrivateScores(scores)) return false;
    const std::vector<Labelled> product = LabelProduct(*scores.node);
    if (product.empty() || product[2].labels.size() < 2) return false;
    scores_ = product[2];
    const char key = scores_.labels.back(), query = scores_.labels.end()[-2];
    queries_ = product[product[0].Has(query) ? 0 : 1];
    keys_ = product[product[0].Has(query) ? 1 : 0];
    const std::string summed = queries_.Without(scores_.labels);
    if (queries_.Has(key) || keys_.Has(query) || summed.size() != 1 ||
        keys_.Without(scores_.labels) != summed || scores_.dim(query) < kMinQueries)
      return false;
    depth_ = summed[0];
    nodes_.insert(nodes_.end(), {scores.node, &softmax_});
    return queries_.dim(depth_) == keys_.dim(depth_);
  }

  bool MatchMixing() {
    Node* node = uses_.only_consumer(&softmax_);
    const std::vector<Labelled> product = node ? LabelProduct(*node) : std::vector<Labelled>();
    if (product.empty()) return false;
    const int first = product[0].value == softmax_.output() ? 0 : 1;
    weights_ = product[first];
    values_ = product[1 - first];
    output_ = product[2];
    const char key = weights_.labels.back(), query = weights_.labels.end()[-2];
    const std::string added = values_.Without(weights_.labels);
    if (!values_.Has(key) || values_.dim(key) != weights_.dim(key) || values_.Has(query) ||
        added.size() != 1 || output_.Without(weights_.labels) != added ||
        weights_.Without(output_.labels) != std::string{key})
      return false;
    width_ = added[0];
    nodes_.push_back(node);
    return output_.shape.elements() / output_.dim(width_) ==
           weights_.shape.elements() / weights_.dim(key);
  }

  void ReadThroughTranspose(Labelled& operand, std::optional<char> dense_axis) {
    Node& transpose = *operand.value.node;
    const auto order = Permutation(transpose);
    if (!order) return;
    std::string labels = operand.labels;
    for (size_t axis = 0; axis < labels.size(); ++axis)
      labels[(*order)[axis]] = operand.labels[axis];
    Labelled source = Dense(transpose.inputs[0], std::move(labels));
    if (dense_axis && !source.IsDenseAlong(*dense_axis)) return;
    operand = std::move(source);
    nodes_.insert(nodes_.begin(), &transpose);
  }

  void WriteThroughTranspose() {
    Node* transpose = uses_.only_consumer(nodes_.back());
    const auto order = transpose ? Permutation(*transpose) : std::nullopt;
    if (!order) return;
    std::string labels;
    for (const int64_t axis : *order) labels += output_.labels[axis];
    Labelled target = Dense(transpose->output(), std::move(labels));
    if (!target.IsDenseAlong(width_)) return;
    output_ = std::move(target);
    nodes_.push_back(transpose);
  }

  Node& softmax_;
  const Uses& uses_;
  // The one whose place the fused node takes is last.
  std::vector<Node*> nodes_;
  // In the first product's labels.
  Labelled queries_, keys_, scores_;
  char depth_ = 0;
  // In the second product's.
  Labelled weights_, values_, output_;
  char width_ = 0;
  float scale_ = 1;
  bool scaled_ = false;
  Value mask_;
  float masked_score_ = 0;
};

}  // namespace

void FuseAttention(Graph& graph) {
  const Uses uses(graph);
  const size_t count = graph.nodes().size();
  for (size_t id = 0; id < count; ++id) {
    Node& node = *graph.nodes()[id];
    if (node.Is("Softmax")) AttentionMatcher(node, uses).Rewrite(graph);
  }
  if (graph.nodes().size() > count) graph = Extractor::Reordered(graph);
}

}  // namespace rillet
