// The op table.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/kernel.h"

namespace rillet {

enum Trait : unsigned {
  // Reads or changes state (variables, tables, files, a random stream). Never folded or merged.
  kStateful = 1U << 0,
  // A stateful op that never changes a variable whose handle it is given.
  kReadsOnly = 1U << 1,
  // Has no state, but exists in order to fail, so control edges keep it alive.
  kChecks = 1U << 2,
  // Prepare copes with open dims in its inputs' shapes (ranks are known) when shapes_only().
  kPartialShapes = 1U << 3,
  // Prepare runs just once, on facts that may say nothing; use fact(), not shape() or value(). The
  // kernel copes with every shape that the facts allow.
  kAnyShape = 1U << 4,
  // Written for float32 but not for float16 or bfloat16: casts are put around such nodes.
  kWidensHalf = 1U << 5,
  // The kernel calls Keep(), so its inputs had better not live in the arena.
  kKeepsInputs = 1U << 6,
  // The kernel may pass an input on with SetOutput(), and the planner keeps its memory alive.
  kForwards = 1U << 7,
  // Element i of output 0 depends only on element i of each input of the same size, and the kernel
  // works when they are one buffer.
  kInPlace = 1U << 8,
  // Outputs may be dead; and the kernel is run when inputs are.
  kMakesDead = 1U << 9,
  kSeesDead = 1U << 10,

  // The kinds of op that the compiler reasons about.
  // Each element of the one output follows from the elements that NumPy's broadcasting puts there.
  kElementwise = 1U << 11,
  // The output is input 0's elements, in order, under another shape.
  kReshapes = 1U << 12,
  // It only picks and arranges the elements of the inputs whose type attribute is its outputs'.
  kMoves = 1U << 13,
  // It looks at its inputs' shapes, and never at their elements.
  kReadsShapes = 1U << 14,
  // It sums products of inputs 0 and 1: as matrices, or in a window whose filter is input 1.
  kMultiplies = 1U << 15,
  kConvolves = 1U << 16,
};

// One row of the table. For example:
//
//   {"Tile", "input: T, multiples: host Tmultiples -> output: T",
//    "T: type; Tmultiples: type = int32", PrepareTile, kPartialShapes}
//
// Names, order and defaults are TensorFlow's. An argument's type is a dtype, a `type` attribute, a
// `list(type)` attribute, or `N*T` for a count. Before it, `host` says that Prepare needs the
// value (so it also stays in host memory), `packed` that the kernel reads a constant there only
// through PrepareContext::weight(), and `ref` marks a reference, which kernels see as a
// variable's resource handle. Defaults are spelled `3`, `0.5`, `true`, `'NHWC'`, `int32`,
// `[1,1]`, and for shapes `?` or `[]`.
struct OpSpec {
  const char* name;
  const char* arguments;
  const char* attributes;
  // Null for ops that compiler/ always replaces.
  Kernel (*prepare)(PrepareContext&);
  unsigned traits = 0;
};

// Define one at namespace scope to add rows to the table.
struct OpRegistration {
  OpRegistration(std::initializer_list<OpSpec> specs);
};

struct ArgDef {
  std::string name;
  // One of these two is set.
  DType dtype = DType::kInvalid;
  std::string type_attr;
  std::string count_attr;
  bool host = false;
  bool ref = false;
  bool packed = false;
};

struct AttrDef {
  std::string name;
  Attr::Kind kind = Attr::Kind::kInt;
  bool list = false;
  std::optional<Attr> default_value;
};

// One tensor of a node, after lists are expanded.
struct Port {
  const ArgDef* arg;
  DType dtype;
};

// A parsed OpSpec.
struct OpDef {
  explicit OpDef(const OpSpec& spec);

  bool Has(unsigned trait) const { return (traits & trait) != 0; }
  const AttrDef* FindAttr(std::string_view name) const;

  // Fills in defaults. An attribute that is missing, unknown or of the wrong kind is an error.
  void CompleteAttrs(Attrs& attrs) const;
  // Sets the type and count attributes that are absent and follow from the inputs' dtypes.
  void InferAttrs(std::span<const DType> input_dtypes, Attrs& attrs) const;
  std::vector<Port> InputPorts(const Attrs& attrs) const;
  std::vector<Port> OutputPorts(const Attrs& attrs) const;

  std::string_view name;
  std::vector<ArgDef> inputs;
  std::vector<ArgDef> outputs;
  std::vector<AttrDef> attrs;
  Kernel (*prepare)(PrepareContext&);
  unsigned traits;
};

// Null if there is no such op. Definitions live for ever.
const OpDef* FindOp(std::string_view name);
// Sorted by name. Names that start with "_Rillet" are internal.
std::vector<const OpDef*> AllOps();

}  // namespace rillet
