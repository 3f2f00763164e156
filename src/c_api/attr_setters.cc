// Sets the attributes of graph nodes and of eager ops.
#include <algorithm>

#include "c_api/buffer.h"
#include "c_api/draft.h"
#include "c_api/graph.h"
#include "c_api/status.h"
#include "c_api/tensor.h"
#include "formats/graph_parts.h"

using namespace rillet;
using namespace rillet::c_api;

namespace {

void Set(Draft* draft, const char* name, TF_Status* status, absl::FunctionRef<Attr()> make,
         const char* call = __builtin_FUNCTION()) {
  Edit(draft, status, [&] { draft->attrs.Set(Text(name, "the attribute's name"), make()); }, call);
}

// Whether an input that was added gives the attribute. Lists added item by item give none.
bool FollowsFromInputs(const TFE_Op& op, std::string_view name) {
  const OpDef* def = FindPublicOp(op.op);
  for (size_t i = 0; def != nullptr && i < std::min(op.group_sizes.size(), def->inputs.size());
       ++i) {
    const ArgDef& arg = def->inputs[i];
    const AttrDef* type = def->FindAttr(arg.type_attr);
    const bool list = !arg.count_attr.empty() || (type != nullptr && type->list);
    if (list && op.group_sizes[i] <= 1) break;
    if (name == arg.type_attr || name == arg.count_attr) return true;
  }
  return false;
}

// An eager attribute keeps its first value. Bindings rely on that: they add the inputs, and then
// set every attribute, to its default if their caller gave none.
void Set(TFE_Op* op, const char* name, TF_Status* status, absl::FunctionRef<Attr()> make,
         const char* call = __builtin_FUNCTION()) {
  const auto change = [&] {
    const std::string_view key = Text(name, "the attribute's name");
    if (op->attrs.Find(key) == nullptr && !FollowsFromInputs(*op, key)) op->attrs.Set(key, make());
  };
  Edit(op, status, change, call);
}

Attr Int(int64_t value) { return value; }
Attr Float(float value) { return value; }
Attr Bool(unsigned char value) { return value != 0; }
Attr String(const void* bytes, size_t length) { return std::string(Bytes(bytes, length)); }
Attr Dims(const int64_t* dims, int rank) { return ShapeOf(dims, rank); }

Attr Type(TF_DataType dtype) {
  // Clients pass on what TF_OperationOutputType() says of a variable.
  const int number = dtype;
  return static_cast<DType>(number > kRefOffset ? number - kRefOffset : number);
}

Attr TensorValue(TF_Tensor* tensor) {
  return Literal(Unwrap(NotNull(tensor, "the tensor")).Clone());
}

Attr ShapeMessage(const void* bytes, size_t length) {
  return ParseShapeProto(Bytes(bytes, length));
}

Attr FunctionName(const char* name, size_t length) {
  return FunctionRef{std::string(Bytes(name, length))};
}

// Attributes are compared, written and freed by recursion. Functions share their parts, so a few
// calls could also build a tree too large to walk.
constexpr int kMaxFunctionDepth = 100;
constexpr int kMaxNestedFunctions = 10'000;

void CountFunctions(const Attr& attr, int depth, int& count) {
  if (attr.kind() == Attr::Kind::kList) {
    for (const Attr& item : attr.AsList()) CountFunctions(item, depth, count);
  } else if (attr.kind() == Attr::Kind::kFunc) {
    Require(depth <= kMaxFunctionDepth, "functions nest in attributes deeper than the limit of ",
            kMaxFunctionDepth);
    Require(++count <= kMaxNestedFunctions, "the attribute holds more than the limit of ",
            kMaxNestedFunctions, " nested functions");
    for (const auto& [name, value] : attr.AsFunc().attrs) CountFunctions(value, depth + 1, count);
  }
}

Attr Function(const TFE_Op* op) {
  if (!NotNull(op, "the function").failure.ok()) throw Error(op->failure);
  Attr function = FunctionRef{op->op, op->attrs};
  int count = 0;
  CountFunctions(function, 1, count);
  return function;
}

// Item i is made from element i of each array.
template <class... Parts>
Attr List(Attr (*make)(Parts...), int count, const Parts*... arrays) {
  (Array(arrays, count, "values"), ...);
  std::vector<Attr> items;
  items.reserve(count);
  for (int i = 0; i < count; ++i) items.push_back(make(arrays[i]...));
  return items;
}

using Description = TF_OperationDescription;

}  // namespace

void TF_SetAttrString(Description* description, const char* name, const void* value,
                      size_t length) {
  Set(description, name, nullptr, [&] { return String(value, length); });
}

void TF_SetAttrStringList(Description* description, const char* name, const void* const* values,
                          const size_t* lengths, int count) {
  Set(description, name, nullptr, [&] { return List(String, count, values, lengths); });
}

void TF_SetAttrInt(Description* description, const char* name, int64_t value) {
  Set(description, name, nullptr, [&] { return Int(value); });
}

void TF_SetAttrIntList(Description* description, const char* name, const int64_t* values,
                       int count) {
  Set(description, name, nullptr, [&] { return List(Int, count, values); });
}

void TF_SetAttrFloat(Description* description, const char* name, float value) {
  Set(description, name, nullptr, [&] { return Float(value); });
}

void TF_SetAttrFloatList(Description* description, const char* name, const float* values,
                         int count) {
  Set(description, name, nullptr, [&] { return List(Float, count, values); });
}

void TF_SetAttrBool(Description* description, const char* name, unsigned char value) {
  Set(description, name, nullptr, [&] { return Bool(value); });
}

void TF_SetAttrBoolList(Description* description, const char* name, const unsigned char* values,
                        int count) {
  Set(description, name, nullptr, [&] { return List(Bool, count, values); });
}

void TF_SetAttrType(Description* description, const char* name, TF_DataType value) {
  Set(description, name, nullptr, [&] { return Type(value); });
}

void TF_SetAttrTypeList(Description* description, const char* name, const TF_DataType* values,
                        int count) {
  Set(description, name, nullptr, [&] { return List(Type, count, values); });
}

void TF_SetAttrShape(Description* description, const char* name, const int64_t* dims,
                     int num_dims) {
  Set(description, name, nullptr, [&] { return Dims(dims, num_dims); });
}

void TF_SetAttrShapeList(Description* description, const char* name, const int64_t* const* dims,
                         const int* num_dims, int count) {
  Set(description, name, nullptr, [&] { return List(Dims, count, dims, num_dims); });
}

void TF_SetAttrFuncName(Description* description, const char* name, const char* function,
                        size_t length) {
  Set(description, name, nullptr, [&] { return FunctionName(function, length); });
}

void TF_SetAttrTensor(Description* description, const char* name, TF_Tensor* value,
                      TF_Status* status) {
  Set(description, name, status, [&] { return TensorValue(value); });
}

void TF_SetAttrTensorList(Description* description, const char* name, TF_Tensor* const* values,
                          int count, TF_Status* status) {
  Set(description, name, status, [&] { return List(TensorValue, count, values); });
}

void TF_SetAttrTensorShapeProto(Description* description, const char* name, const void* message,
                                size_t length, TF_Status* status) {
  Set(description, name, status, [&] { return ShapeMessage(message, length); });
}

void TF_SetAttrTensorShapeProtoList(Description* description, const char* name,
                                    const void* const* messages, const size_t* lengths, int count,
                                    TF_Status* status) {
  Set(description, name, status, [&] { return List(ShapeMessage, count, messages, lengths); });
}

void TF_SetAttrValueProto(Description* description, const char* name, const void* message,
                          size_t length, TF_Status* status) {
  Set(description, name, status, [&] { return ParseAttrValue(Bytes(message, length)); });
}

void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value, size_t length) {
  Set(op, name, nullptr, [&] { return String(value, length); });
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values,
                             const size_t* lengths, int count) {
  Set(op, name, nullptr, [&] { return List(String, count, values, lengths); });
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) {
  Set(op, name, nullptr, [&] { return Int(value); });
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count) {
  Set(op, name, nullptr, [&] { return List(Int, count, values); });
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) {
  Set(op, name, nullptr, [&] { return Float(value); });
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count) {
  Set(op, name, nullptr, [&] { return List(Float, count, values); });
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  Set(op, name, nullptr, [&] { return Bool(value); });
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count) {
  Set(op, name, nullptr, [&] { return List(Bool, count, values); });
}

void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value) {
  Set(op, name, nullptr, [&] { return Type(value); });
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values, int count) {
  Set(op, name, nullptr, [&] { return List(Type, count, values); });
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int num_dims,
                        TF_Status* status) {
  Set(op, name, status, [&] { return Dims(dims, num_dims); });
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* num_dims,
                            int count, TF_Status* status) {
  Set(op, name, status, [&] { return List(Dims, count, dims, num_dims); });
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status) {
  Set(op, name, status, [&] { return TensorValue(value); });
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* name, const char* function, size_t length) {
  Set(op, name, nullptr, [&] { return FunctionName(function, length); });
}

void TFE_OpSetAttrFunction(TFE_Op* op, const char* name, const TFE_Op* function) {
  Set(op, name, nullptr, [&] { return Function(function); });
}

void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* name, const TFE_Op** functions, int count) {
  Set(op, name, nullptr, [&] { return List(Function, count, functions); });
}
