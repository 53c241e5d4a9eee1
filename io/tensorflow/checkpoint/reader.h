// Reading a checkpoint of either version.
//
// A V2 checkpoint has an index, which gives each key a dtype, a shape and a range of bytes in a
// data file. A V1 checkpoint has the values inside its tables, as messages. In both, a partitioned
// variable is stored in slices: "w" of shape [10, 4] may list the slices 0,5:- and 5,5:-, each
// under a key of its own, and read("w") joins them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/files/file.h"
#include "io/tensorflow/checkpoint/raw_entry.h"
#include "io/tensorflow/checkpoint/slice.h"

namespace kiln::io {

// Under this prefix, each random op's stream is three int64: its seeds and its position.
inline constexpr std::string_view kStreamKeyPrefix = "_kiln/random_streams/";

// The key of the string that describes the Python objects of an object-based checkpoint.
inline constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

struct StoredTensor {
  DType dtype = DType::kInvalid;
  Shape shape;
  std::vector<Slice> slices;   // None if it is stored whole.
  std::uint32_t checksum = 0;  // Of a whole tensor in a V2 checkpoint.
};

// While a reader lives, saves into its folder wait. Its errors name the file.
class CheckpointReader {
 public:
  static std::unique_ptr<CheckpointReader> open(const Path& prefix);
  CheckpointReader(const CheckpointReader&) = delete;
  CheckpointReader& operator=(const CheckpointReader&) = delete;
  virtual ~CheckpointReader() = default;

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  // `key` must be among tensors(), with a supported dtype.
  Tensor read(const std::string& key);
  // Reads only the stored slices that `wanted` overlaps. Its whole must be the tensor's shape.
  // Throws InvalidArgumentError if they do not cover it.
  Tensor read(const std::string& key, const Slice& wanted);
  // The entries of `key` and of its slices, of any dtype. None from a V1 checkpoint.
  virtual RawEntries read_raw(const std::string& key) = 0;
  // The object graph, if the checkpoint is object-based.
  std::optional<tf::TrackableObjectGraph> read_object_graph();

 protected:
  explicit CheckpointReader(const Path& prefix);

  const Path& prefix() const { return prefix_; }
  // Notes a tensor, or more slices of one that is known.
  StoredTensor& add(const std::string& key, int dtype, const tf::TensorShapeProto& shape,
                    const google::protobuf::RepeatedPtrField<tf::TensorSliceProto>& slices);

 private:
  // The block under `stored_key`, which is the whole or a slice of the tensor `name`.
  virtual Tensor read_block(const std::string& name, const std::string& stored_key, DType dtype,
                            const Shape& shape) = 0;

  Path prefix_;
  FolderLock lock_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace kiln::io
