#include "formats/checkpoint_records.h"

#include "base/error.h"
#include "formats/messages.h"

namespace rillet {
namespace {

constexpr int kVersion = 1;

void Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (!ParseMessage(bytes, message)) Fail(Code::kDataLoss, "an entry is damaged");
}

std::vector<Slice> SlicesFrom(const google::protobuf::RepeatedPtrField<schema::Slice>& messages) {
  std::vector<Slice> slices;
  for (const auto& message : messages) {
    Slice& slice = slices.emplace_back();
    for (const auto& extent : message.extent()) {
      slice.start.push_back(extent.start());
      slice.length.push_back(extent.has_length() ? extent.length() : Slice::kWholeAxis);
    }
  }
  return slices;
}

}  // namespace

IndexHeader ParseIndexHeader(std::string_view bytes) {
  schema::BundleHeader message;
  Parse(bytes, message);
  Require(message.version().min_consumer() <= kVersion, "the checkpoint needs a reader of version ",
          message.version().min_consumer(), ", and this is version ", kVersion);
  return {message.num_shards(), message.big_endian()};
}

std::string SerializeIndexHeader(const IndexHeader& header) {
  schema::BundleHeader message;
  message.set_num_shards(header.shards);
  message.set_big_endian(header.big_endian);
  message.mutable_version()->set_producer(kVersion);
  return message.SerializeAsString();
}

IndexEntry ParseIndexEntry(std::string_view bytes) {
  schema::BundleEntry message;
  Parse(bytes, message);
  return {.dtype = DTypeFrom(message.dtype()),
          .shape = ShapeFrom(message.shape()),
          .shard = message.shard_id(),
          .offset = static_cast<uint64_t>(message.offset()),
          .size = static_cast<uint64_t>(message.size()),
          .masked_crc = message.crc32c(),
          .slices = SlicesFrom(message.slices())};
}

std::string SerializeIndexEntry(const IndexEntry& entry) {
  schema::BundleEntry message;
  message.set_dtype(static_cast<schema::Type>(entry.dtype));
  StoreShape(entry.shape, *message.mutable_shape());
  message.set_shard_id(entry.shard);
  message.set_offset(entry.offset);
  message.set_size(entry.size);
  message.set_crc32c(entry.masked_crc);
  for (const Slice& slice : entry.slices) {
    auto& stored = *message.add_slices();
    for (int axis = 0; axis < slice.start.rank(); ++axis) {
      auto& extent = *stored.add_extent();
      extent.set_start(slice.start[axis]);
      if (slice.length[axis] != Slice::kWholeAxis) extent.set_length(slice.length[axis]);
    }
  }
  return message.SerializeAsString();
}

std::vector<std::pair<std::string, IndexEntry>> ParseV1Contents(std::string_view bytes) {
  schema::V1Record message;
  Parse(bytes, message);
  std::vector<std::pair<std::string, IndexEntry>> contents;
  for (const auto& tensor : message.meta().tensor()) {
    contents.emplace_back(tensor.name(), IndexEntry{.dtype = DTypeFrom(tensor.type()),
                                                    .shape = ShapeFrom(tensor.shape()),
                                                    .slices = SlicesFrom(tensor.slice())});
  }
  return contents;
}

Tensor ParseV1Slice(std::string_view bytes, DType dtype, const Shape& shape) {
  schema::V1Record message;
  Parse(bytes, message);
  // Only the values are stored.
  schema::Tensor& tensor = *message.mutable_data()->mutable_data();
  tensor.set_dtype(static_cast<schema::Type>(dtype));
  tensor.clear_tensor_shape();
  StoreShape(shape, *tensor.mutable_tensor_shape());
  const Literal literal = LiteralFrom(tensor);
  if (literal.values.size() != shape.elements()) {
    Fail(Code::kDataLoss, "a slice of shape ", shape, " has ", literal.values.size(), " values");
  }
  return literal.Expand();
}

std::string ShardPath(std::string_view prefix, int shard, int shards) {
  return absl::StrCat(prefix, ".data-", absl::Dec(shard, absl::kZeroPad5), "-of-",
                      absl::Dec(shards, absl::kZeroPad5));
}

}  // namespace rillet
