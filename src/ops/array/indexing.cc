#include "ops/array/indexing.h"

#include "cpu/copy/gather_rows.h"
#include "ops/op_support.h"
#include "tensor/reservation.h"

namespace rillet {

Indexing Indexing::AlongAxis(const Shape& indexed, const Shape& indices, int64_t axis,
                             int64_t batch_dims) {
  RequireMinRank(indexed, 1, "params");
  const int along = NormalizeAxis(axis, indexed.rank());
  Require(batch_dims >= -indices.rank() && batch_dims <= indices.rank(), "batch_dims ", batch_dims,
          " does not fit indices of shape ", indices);
  const int shared = static_cast<int>(batch_dims < 0 ? batch_dims + indices.rank() : batch_dims);
  Require(shared <= along, "batch_dims ", shared, " must not be above axis ", along);
  Indexing result;
  result.slices_ =
      MergeShapes(indexed.Slice(0, shared), indices.Slice(0, shared), "the batch dimensions");
  result.slices_.Append(indexed.Slice(shared, along));
  result.slices_.Append(indices.From(shared));
  result.slices_.Append(indexed.From(along + 1));
  result.batches_ = indexed.Product(0, shared);
  result.outer_ = indexed.Product(shared, along);
  result.bounds_ = {indexed[along]};
  result.inner_ = indexed.Product(along + 1, indexed.rank());
  result.count_ = indices.elements();
  return result;
}

Indexing Indexing::ByCoordinates(const Shape& indexed, const Shape& indices, bool skip_bad) {
  RequireMinRank(indexed, 1, "the indexed tensor");
  RequireMinRank(indices, 1, "indices");
  Require(indices.back() >= 0 && indices.back() <= indexed.rank(), "indices of shape ", indices,
          " have too many coordinates for shape ", indexed);
  const int depth = static_cast<int>(indices.back());
  Indexing result;
  result.slices_ = indices.Slice(0, indices.rank() - 1);
  result.count_ = result.slices_.elements();
  Require(result.count_ <= kMaxTensorBytes / 8, "there are too many indices: ", result.count_);
  result.slices_.Append(indexed.From(depth));
  result.bounds_ = indexed.Slice(0, depth);
  result.inner_ = indexed.Product(depth, indexed.rank());
  result.skip_bad_ = skip_bad;
  return result;
}

void Indexing::FindRows(const Tensor& indices, int64_t* rows) const {
  Dispatch<IndexTypes::With<int16_t, uint16_t>>(indices.dtype(), [&]<class T>() {
    const T* index = indices.data<T>();
    const int depth = bounds_.rank();
    for (int64_t i = 0, count = count_; i < count; ++i, index += depth) {
      int64_t row = 0;
      for (int axis = 0; axis < depth; ++axis) {
        const int64_t position = index[axis];
        if (position < 0 || position >= bounds_[axis]) [[unlikely]] {
          Require(skip_bad_, "element ", i * depth + axis, " of the indices is ", position,
                  ", which is not in [0, ", bounds_[axis], ")");
          row = -1;
          break;
        }
        row = row * bounds_[axis] + position;
      }
      rows[i] = row;
    }
  });
}

void Indexing::Gather(const Tensor& from, const Tensor& indices, int64_t* rows, Tensor& to,
                      ThreadPool& pool) const {
  if (to.size() == 0) return;
  FindRows(indices, rows);
  const int64_t per_batch = count_ / batches_;
  const int64_t table_size = bounds_.elements() * inner_;
  const size_t element_bytes = DTypeSize(from.dtype());
  const size_t row_bytes = inner_ * element_bytes;
  pool.ParallelFor(outer_ * count_, 2 + row_bytes / 8.0, [&](int64_t begin, int64_t end) {
    int64_t skipped = begin % per_batch;
    for (int64_t table = begin / per_batch; begin < end; ++table, skipped = 0) {
      const int64_t* picked = rows + (batches_ > 1 ? table / outer_ * per_batch : 0) + skipped;
      const int64_t count = std::min(per_batch - skipped, end - begin);
      if (IsPlain(from.dtype())) {
        cpu::GatherRows(from.data() + table * table_size * element_bytes, picked, count, row_bytes,
                        to.data() + begin * row_bytes);
      } else {
        for (int64_t i = 0; i < count; ++i) {
          if (picked[i] < 0) continue;
          CopyElements(from, table * table_size + picked[i] * inner_, to, (begin + i) * inner_,
                       inner_);
        }
      }
      begin += count;
    }
  });
}

void Indexing::Scatter(cpu::Combine how, const Tensor& updates, const Tensor& indices,
                       int64_t* rows, Tensor& to) const {
  FindRows(indices, rows);
  if (count_ == 0 || inner_ == 0) return;
  const bool appends = how == cpu::Combine::kAdd && to.dtype() == DType::kString;
  const cpu::Combiner combine =
      how == cpu::Combine::kAssign || appends ? nullptr : cpu::FindCombiner(how, to.dtype());
  const size_t element_bytes = DTypeSize(to.dtype());
  const bool repeats = updates.size() == 1;
  const int64_t run = repeats || appends ? 1 : inner_;
  for (int64_t i = 0; i < count_; ++i) {
    for (int64_t done = 0; rows[i] >= 0 && done < inner_; done += run) {
      const int64_t source = repeats ? 0 : i * inner_ + done;
      const int64_t target = rows[i] * inner_ + done;
      if (combine != nullptr) {
        combine(to.data() + target * element_bytes, updates.data() + source * element_bytes, run);
      } else if (appends) {
        ChargeText(to, updates.data<std::string>()[source].size());
        to.data<std::string>()[target] += updates.data<std::string>()[source];
      } else {
        CopyElements(updates, source, to, target, run);
      }
    }
  }
}

Indexing ScatterNdIndexing(const Shape& target, const Shape& indices, const Shape& updates,
                           bool skip_bad) {
  // TensorFlow takes a vector of indices for variables, but applies only the first.
  const Shape table = indices == Shape{1} || indices == Shape{0} ? Shape{indices[0], 1} : indices;
  RequireMinRank(table, 2, "indices");
  const Indexing indexing = Indexing::ByCoordinates(target, table, skip_bad);
  Require(indexing.count() == 0 || (target.elements() > 0 && table.back() > 0),
          "cannot scatter into shape ", target, " with indices of shape ", indices);
  Require(updates == indexing.slices() || (indexing.count() == 0 && updates.elements() == 0),
          "indices of shape ", indices, " into shape ", target, " need updates of shape ",
          indexing.slices(), ", but got ", updates);
  return indexing;
}

bool SkipsBadIndices(const PrepareContext& c) {
  const std::string& policy = c.attr("bad_indices_policy").AsString();
  Require(policy.empty() || policy == "DEFAULT" || policy == "ERROR" || policy == "IGNORE",
          "bad_indices_policy '", policy, "' is not one of DEFAULT, ERROR and IGNORE");
  return policy == "IGNORE";
}

}  // namespace rillet
