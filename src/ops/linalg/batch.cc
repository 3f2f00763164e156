#include "ops/linalg/batch.h"

#include <algorithm>

namespace rillet {
namespace {

bool IsComplex(DType dtype) { return dtype == DType::kComplex64 || dtype == DType::kComplex128; }

DType WorkingType(DType dtype) { return IsComplex(dtype) ? DType::kComplex128 : DType::kFloat64; }

}  // namespace

void BatchItem::Read(int input, void* to) const {
  const Port& port = ports_.inputs[input];
  const int64_t size = port.rows * port.columns;
  port.convert(run_.in(input) + inputs_[input] * size * port.bytes, to, size);
}

void BatchItem::Write(int output, const void* from, int64_t count) const {
  const Port& port = ports_.outputs[output];
  if (count != port.rows * port.columns) Fail(Code::kInternal, "a result has the wrong size");
  port.convert(from, run_.out(output) + output_ * count * port.bytes, count);
}

MatrixSize SizeOfMatrices(const PrepareContext& c, int input) {
  const Shape& shape = c.shape(input);
  RequireMinRank(shape, 2, "a batch of matrices");
  return {shape[shape.rank() - 2], shape.back()};
}

int64_t SideOfMatrices(const PrepareContext& c, int input) {
  const auto [rows, columns] = SizeOfMatrices(c, input);
  Require(rows == columns, "the matrices must be square, but have shape ", c.shape(input));
  return rows;
}

Kernel ForEachMatrix(PrepareContext& c, const BatchPlan& plan, const ItemKernel& real,
                     const ItemKernel& complex) {
  const DType dtype = c.dtype(0);
  const bool is_real = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  if (!is_real && !(IsComplex(dtype) && complex)) FailUnsupportedDType(dtype);
  BatchItem::Ports ports;
  std::vector<Shape> batches;
  double cost = 1000;
  for (int i = 0; i < plan.inputs; ++i) {
    const auto [rows, columns] = SizeOfMatrices(c, i);
    batches.push_back(c.shape(i).Slice(0, c.shape(i).rank() - 2));
    ports.inputs.push_back({Converter(dtype, WorkingType(dtype)), rows, columns, DTypeSize(dtype)});
    cost += static_cast<double>(rows) * columns * std::min(rows, columns);
  }
  const Shape batch = plan.broadcasts
                          ? BroadcastShapes(batches.front(), batches.back())
                          : MergeShapes(batches.front(), batches.back(), "the batch shapes");
  bool has_work = false;
  for (int i = 0; i < c.num_outputs(); ++i) {
    const DType to = c.output_dtype(i);
    if (i >= std::ssize(plan.results)) {
      c.SetConstant(i, Tensor::Zeros(to, {}));
      continue;
    }
    Shape shape = batch;
    shape.Append(plan.results[i]);
    c.SetShape(i, shape);
    has_work |= shape.elements() > 0;
    ports.outputs.push_back({Converter(WorkingType(IsComplex(to) ? to : dtype), to), 1,
                             plan.results[i].elements(), DTypeSize(to)});
  }
  if (!has_work) return {};
  return [ports = std::move(ports), walk = Broadcast(batch, batches), count = batch.elements(),
          cost, compute = is_real ? real : complex](RunContext& r) {
    r.pool().ParallelFor(count, cost, [&](int64_t begin, int64_t end) {
      walk.ForEachRun(begin, end, 1, [&](const auto& offsets, int64_t position, int64_t) {
        compute(BatchItem(r, ports, offsets, position));
      });
    });
  };
}

}  // namespace rillet
