#include "compiler/import/promote.h"

#include <algorithm>

#include "compiler/walk.h"
#include "graph/control_flow.h"
#include "graph/op.h"

namespace rillet {
namespace {

// A node's place in the pattern Enter -> Merge -> Switch -> (body -> NextIteration | Exit).
struct Role {
  enum class Kind { kPlain, kEnter, kNext, kMerge, kSwitch, kExit };

  Kind kind = Kind::kPlain;
  // The position of the Enter, or else of the loop variable.
  int index = 0;
  // It is dead in the pass whose condition is false.
  bool gated = false;
  // How many inner Switches stand open. Above zero, it may be dead in any pass.
  int branches = 0;
};

class Promoter {
 public:
  Promoter(const Graph& frame, const std::vector<bool>& is_constant)
      : frame_(frame),
        is_constant_(is_constant),
        roles_(frame.nodes().size()),
        merges_(frame.args.size() - is_constant.size()) {
    loop_.enters.resize(merges_.size());
  }

  std::optional<PromotedLoop> Run() {
    if (!AssignRoles()) return std::nullopt;
    const auto nexts = std::span(frame_.results).first(merges_.size());
    const auto runs_every_live_pass = [&](Value next) {
      return role(next).gated && role(next).branches == 0;
    };
    if (!std::ranges::all_of(nexts, runs_every_live_pass)) return std::nullopt;
    for (size_t enter = 0; enter < is_constant_.size(); ++enter) {
      if (is_constant_[enter]) loop_.enters.push_back(static_cast<int>(enter));
    }

    Extractor condition = Bound();
    loop_.condition = condition.Finish({{condition_->output()}}, {});
    Extractor body = Bound();
    body.Bind(condition_->output(),
              body.graph().AddConstant(condition_->name, Tensor::Scalar(true)));
    loop_.body = body.Finish(nexts, {});

    for (const auto& node : frame_.nodes()) {
      if (roles_[node->id].gated || !HasTraitWithin(*node, kStateful | kChecks)) continue;
      // The body would repeat the condition's effect, or leave out the last pass's.
      if (body.copied(node.get()) && (condition.copied(node.get()) || !node->op->Has(kReadsOnly)))
        return std::nullopt;
    }
    return std::move(loop_);
  }

 private:
  using Kind = Role::Kind;

  Role& role(Value value) { return roles_[value.node->id]; }

  bool AssignRoles() {
    const auto num_enters = static_cast<int>(is_constant_.size());
    for (int i = 0; std::cmp_less(i, frame_.args.size()); ++i) {
      if (i >= num_enters) {
        roles_[frame_.args[i]->id] = {Kind::kNext, i - num_enters};
      } else if (!is_constant_[i]) {
        roles_[frame_.args[i]->id] = {Kind::kEnter, i};
      }
    }
    for (const Value& exit : std::span(frame_.results).subspan(merges_.size()))
      role(exit).kind = Kind::kExit;
    for (const auto& node : frame_.nodes()) {
      if (!node->Is(kArgOp) && !Assign(*node)) return false;
    }
    for (const Value& exit : std::span(frame_.results).subspan(merges_.size()))
      loop_.exits.push_back(role(exit).index);
    return condition_ != nullptr && !merges_.empty() && std::ranges::count(merges_, nullptr) == 0;
  }

  bool Assign(Node& node) {
    Role& own = roles_[node.id];
    if (own.kind == Kind::kExit) {
      own.index = role(node.inputs[0]).index;
      return node.controls.empty() && role(node.inputs[0]).kind == Kind::kSwitch &&
             node.inputs[0].index == 0;
    }
    if (node.Is("Merge") && node.inputs.size() == 2 && node.controls.empty()) {
      const Role* enter = &role(node.inputs[0]);
      const Role* next = &role(node.inputs[1]);
      if (enter->kind == Kind::kNext) std::swap(enter, next);
      if (enter->kind == Kind::kEnter && next->kind == Kind::kNext) {
        own = {Kind::kMerge, next->index};
        loop_.enters[own.index] = enter->index;
        return std::exchange(merges_[own.index], &node) == nullptr;
      }
    }
    if (node.Is("Switch") && node.inputs[1].node == condition_) {
      own = {Kind::kSwitch, role(node.inputs[0]).index, /*gated=*/true};
      switches_.push_back(&node);
      return node.controls.empty() && role(node.inputs[0]).kind == Kind::kMerge &&
             node.inputs[0].index == 0;
    }
    if (!AssignPlain(node, own)) return false;
    if (!node.Is("LoopCond")) return true;
    return std::exchange(condition_, &node) == nullptr && !own.gated && own.branches == 0;
  }

  bool AssignPlain(const Node& node, Role& own) {
    const bool merges = node.Is("Merge");
    if (node.op->Has(kSeesDead) && !merges) return false;
    own.gated = merges;
    for (const Value& input : node.inputs) {
      const Role& source = role(input);
      const bool readable = source.kind == Kind::kPlain ||
                            (source.kind == Kind::kMerge && input.index == 0) ||
                            (source.kind == Kind::kSwitch && input.index == 1);
      if (!readable) return false;
      own.gated = merges ? own.gated && source.gated : own.gated || source.gated;
      own.branches = std::max(own.branches, source.branches);
    }
    for (const Node* control : node.controls) {
      const Role& source = roles_[control->id];
      if (source.kind != Kind::kPlain && source.kind != Kind::kMerge) return false;
      if (merges) continue;
      own.gated |= source.gated;
      own.branches = std::max(own.branches, source.branches);
    }
    if (node.op->Has(kMakesDead)) ++own.branches;
    if (merges && node.inputs.size() > 1) own.branches = std::max(own.branches - 1, 0);
    return true;
  }

  // An extractor whose arguments are the loop's inputs.
  Extractor Bound() const {
    Extractor extractor;
    for (Node* merge : merges_) extractor.BindArg(*merge);
    for (Node* node : switches_)
      extractor.Bind(node->output(1), extractor.graph().args[roles_[node->id].index]->output());
    for (int enter : std::span(loop_.enters).subspan(merges_.size())) {
      extractor.BindArg(*frame_.args[enter]);
    }
    return extractor;
  }

  const Graph& frame_;
  const std::vector<bool>& is_constant_;
  std::vector<Role> roles_;
  std::vector<Node*> merges_;
  std::vector<Node*> switches_;
  Node* condition_ = nullptr;
  PromotedLoop loop_;
};

}  // namespace

std::optional<PromotedLoop> PromoteLoop(const Graph& frame, const std::vector<bool>& is_constant) {
  return Promoter(frame, is_constant).Run();
}

}  // namespace rillet
