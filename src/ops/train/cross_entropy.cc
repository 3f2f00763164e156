// Softmax cross-entropy, with its gradient for the logits.
#include <algorithm>
#include <cmath>

#include "cpu/elementwise/vector_math.h"
#include "cpu/norm/softmax.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

void LogSoftmax(float* row, int64_t count) { cpu::LogSoftmax(row, row, 1, count); }

void LogSoftmax(double* row, int64_t count) {
  const double largest = *std::max_element(row, row + count);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += std::exp(row[i] -= largest);
  for (int64_t i = 0; i < count; ++i) row[i] -= std::log(sum);
}

void Exp(float* row, int64_t count) {
  static const cpu::UnaryKernel exp = cpu::GetUnaryKernel(cpu::UnaryOp::kExp);
  exp(row, row, count);
}

void Exp(double* row, int64_t count) {
  for (int64_t i = 0; i < count; ++i) row[i] = std::exp(row[i]);
}

constexpr double kCyclesPerClass = 8;

// Reads a matrix, or anything that broadcasts to one.
template <class T>
class Broadcast {
 public:
  explicit Broadcast(const Tensor& tensor) : data_(tensor.data<T>()) {
    const int64_t columns = tensor.rank() > 0 ? tensor.shape().back() : 1;
    row_ = tensor.rank() == 2 && tensor.dim(0) != 1 ? columns : 0;
    column_ = columns != 1 ? 1 : 0;
  }

  T operator()(int64_t row, int64_t column) const { return data_[row * row_ + column * column_]; }

 private:
  const T* data_;
  int64_t row_, column_;
};

template <class T>
void DenseLoss(RunContext& r) {
  const int64_t classes = r.output(1).dim(1);
  if (classes == 0) return ZeroElements(r.output(0), 0, r.output(0).size());
  const Broadcast<T> logits(r.input(0)), labels(r.input(1));
  r.pool().ParallelFor(r.output(0).size(), kCyclesPerClass * classes,
                       [&](int64_t begin, int64_t end) {
                         for (int64_t row = begin; row < end; ++row) {
                           T* gradient = r.out<T>(1) + row * classes;
                           for (int64_t i = 0; i < classes; ++i) gradient[i] = logits(row, i);
                           LogSoftmax(gradient, classes);
                           double loss = 0;
                           for (int64_t i = 0; i < classes; ++i)
                             loss -= labels(row, i) * gradient[i];
                           r.out<T>(0)[row] = loss;
                           Exp(gradient, classes);
                           for (int64_t i = 0; i < classes; ++i) gradient[i] -= labels(row, i);
                         }
                       });
}

template <class T>
void SparseLoss(RunContext& r) {
  const int64_t classes = r.output(1).dim(1);
  r.pool().ParallelFor(
      r.output(0).size(), kCyclesPerClass * classes, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const int64_t label = IntAt(r.input(1), row);
          Require(label >= 0 && label < classes, "label ", label, " is not in [0, ", classes, ")");
          T* gradient = r.out<T>(1) + row * classes;
          std::copy_n(r.in<T>(0) + row * classes, classes, gradient);
          LogSoftmax(gradient, classes);
          r.out<T>(0)[row] = -gradient[label];
          Exp(gradient, classes);
          gradient[label] -= 1;
        }
      });
}

Kernel PrepareDense(PrepareContext& c) {
  const Shape shape = BroadcastShapes(c.shape(0), c.shape(1));
  RequireRank(shape, 2, "the broadcast of the logits and the labels");
  c.SetShape(0, {shape[0]});
  c.SetShape(1, shape);
  return Dispatch<FloatTypes>(c.dtype(0), []<class T>() { return &DenseLoss<T>; });
}

Kernel PrepareSparse(PrepareContext& c) {
  RequireRank(c.shape(0), 2, "the logits");
  RequireRank(c.shape(1), 1, "the labels");
  const int64_t batch =
      MergeDims(c.shape(0)[0], c.shape(1)[0], "the numbers of rows of logits and of labels");
  Require(c.shape(0)[1] != 0, "there must be at least one class");
  c.SetShape(0, {batch});
  c.SetShape(1, {batch, c.shape(0)[1]});
  return Dispatch<FloatTypes>(c.dtype(0), []<class T>() { return &SparseLoss<T>; });
}

const OpRegistration kOps = {
    {"SoftmaxCrossEntropyWithLogits", "features: T, labels: T -> loss: T, backprop: T", "T: type",
     PrepareDense, kPartialShapes | kWidensHalf},
    {"SparseSoftmaxCrossEntropyWithLogits", "features: T, labels: Tlabels -> loss: T, backprop: T",
     "T: type; Tlabels: type = int64", PrepareSparse, kPartialShapes | kWidensHalf},
};

}  // namespace
}  // namespace rillet
