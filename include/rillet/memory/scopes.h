#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "rillet/memory/allocator.h"
#include "rillet/status.h"

namespace rillet {

// The scoped allocations of one step. A scope is one buffer cut into 64-byte-aligned fields, so
// that several producers write side by side and their consumer needs no copy. Every method may be
// called from many threads at once. Blocks that are in use may outlive this object.
class RILLET_API StepScopes {
 public:
  StepScopes();
  ~StepScopes();

  // Takes a buffer from `backing`, which must outlive it. `id`, above 0, then names the whole
  // buffer, and the ids that follow it name the fields in order.
  Status Add(int id, std::span<const int64_t> field_bytes, Allocator& backing);

  // An allocator that serves one request, for exactly the bytes that `id` names. It may be used
  // while this object lives, and after that to free its block.
  //
  // A scope ends, and its buffer goes back, when every field has been allocated and freed and the
  // whole buffer is not held; or when the step has ended and nothing of it is held.
  Result<Allocator*> Find(int id) const;

 private:
  struct Table;
  const std::unique_ptr<Table> table_;
};

}  // namespace rillet
