// Reading a checkpoint of either version.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/checkpoint/slice.h"
#include "io/files/file.h"

namespace kiln::io {

// Under this prefix, each random op's stream is three int64: its seeds and its position.
inline constexpr std::string_view kStreamKeyPrefix = "_kiln/random_streams/";

struct StoredTensor {
  DType dtype = DType::kInvalid;
  Shape shape;
  std::vector<Slice> slices;  // None if it is stored whole.
};

// It keeps saves into its folder waiting while it lives. Its errors name the file.
class CheckpointReader {
 public:
  static std::unique_ptr<CheckpointReader> open(const Path& prefix);
  CheckpointReader(const CheckpointReader&) = delete;
  CheckpointReader& operator=(const CheckpointReader&) = delete;
  virtual ~CheckpointReader() = default;

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  // `key` must be among tensors(), with a supported dtype.
  Tensor read(const std::string& key);

 protected:
  explicit CheckpointReader(const Path& prefix);

  const Path& prefix() const { return prefix_; }
  void add(const std::string& key, int dtype, const tf::TensorShapeProto& shape,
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
