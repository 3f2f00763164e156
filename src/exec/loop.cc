// The kernel of kLoopOp.
#include <cstring>

#include "absl/container/inlined_vector.h"
#include "exec/run_state.h"
#include "graph/accelerator.h"
#include "graph/control_flow.h"
#include "graph/op.h"
#include "graph/run_control.h"

namespace rillet {
namespace {

// Copying a value of up to this size costs less than allocating it and passing it on.
constexpr int64_t kMaxCopiedBytes = 2048;

// Small host values of one shape stay in scratch memory, where both regions find them, and each
// pass's results are copied there from the arena. The others are handed from pass to pass.
class Loop {
 public:
  explicit Loop(PrepareContext& c) {
    const auto& regions = c.node().regions;
    Calling calling = {std::vector<bool>(c.num_inputs(), true),
                       std::vector<bool>(c.num_outputs(), true)};
    for (int i = 0; i < c.num_outputs(); ++i) {
      const Fact& fact = regions[1]->args[i]->outputs[0];
      const int64_t elements = IsPlain(fact.dtype) && fact.shape ? fact.shape->elements() : 0;
      const auto element_size = static_cast<int64_t>(DTypeSize(fact.dtype));
      if (elements > 0 && element_size > 0 && elements <= kMaxCopiedBytes / element_size &&
          !IsOnDevice(c.node(), i)) {
        c.SetShape(i, *fact.shape);
        copied_.push_back({i, state_bytes_, elements * element_size});
        state_bytes_ += RoundUp(copied_.back().bytes, kDefaultAlignment);
      } else {
        c.Promise(i, fact.shape, fact.element_shape);
        handed_.push_back(i);
        calling.held_args[i] = calling.inspected_results[i] = false;
      }
    }
    if (c.shapes_only()) return;
    c.ReserveScratch(2 * state_bytes_);
    condition_ = c.model().regions->Compile(regions[0], {calling.held_args, {true}});
    body_ = c.model().regions->Compile(regions[1], calling);
  }

  void operator()(RunContext& r) const {
    const Plan::Lease condition = condition_->Borrow();
    const Plan::Lease body = body_->Borrow();
    const auto hold = [&](int index, const Tensor& value) {
      condition->SetArg(index, value);
      body->SetArg(index, value);
    };
    for (int i = r.num_outputs(); i < r.num_inputs(); ++i) hold(i, r.input(i));
    std::byte* const state = r.scratch();
    for (const auto& [index, offset, bytes] : copied_) {
      std::memcpy(state + offset, r.in(index), bytes);
      hold(index, Tensor::Wrap(r.input(index).dtype(), r.input(index).shape(), state + offset));
    }
    absl::InlinedVector<Tensor, 4> handed;
    for (int index : handed_) handed.push_back(Lend(r, index));

    while (true) {
      r.control().CheckInterrupt();
      // Borrowed, so that the body still holds the only reference, and may work in place.
      for (size_t i = 0; i < handed.size(); ++i) condition->SetArg(handed_[i], handed[i].Borrow());
      condition->Run(r.control());
      if (!IsTrue(condition->result(0))) break;
      for (size_t i = 0; i < handed.size(); ++i) body->SetArg(handed_[i], std::move(handed[i]));
      body->Run(r.control());
      // If a result may be a view of an argument, all are read before any argument is replaced.
      const bool staged = !handed.empty() || std::ranges::any_of(copied_, [&](const Copied& value) {
        const std::byte* data = body->result(value.index).data();
        return std::greater_equal()(data, state) && std::less()(data, state + state_bytes_);
      });
      std::byte* const next = staged ? state + state_bytes_ : state;
      for (const auto& [index, offset, bytes] : copied_)
        std::memcpy(next + offset, body->result(index).data(), bytes);
      for (size_t i = 0; i < handed.size(); ++i) handed[i] = body->Take(handed_[i]);
      if (staged) std::memcpy(state, next, state_bytes_);
    }

    for (const auto& [index, offset, bytes] : copied_)
      std::memcpy(r.out(index), state + offset, bytes);
    for (size_t i = 0; i < handed.size(); ++i) r.SetOutput(handed_[i], std::move(handed[i]));
  }

 private:
  struct Copied {
    int index;
    int64_t offset;
    int64_t bytes;
  };

  std::vector<Copied> copied_;
  std::vector<int> handed_;
  int64_t state_bytes_ = 0;
  std::shared_ptr<const Plan> condition_;
  std::shared_ptr<const Plan> body_;
};

const OpRegistration kOps = {
    {kLoopOp, "carried: T, invariant: Tinvariant -> output: T",
     "T: list(type); Tinvariant: list(type)",
     [](PrepareContext& c) { return NestingKernel(Loop(c)); }, kAnyShape},
};

}  // namespace
}  // namespace rillet
