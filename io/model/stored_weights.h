// Reading a model's large constants from its file straight into their tensors.
//
// Parsing the file as one message would hold each weight three times: in the file's bytes, in the
// message and in the tensor. So this walks the wire format instead, and copies the file without the
// values of its large Const nodes. Protobuf then parses only that outline.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/files/file.h"
#include "kiln/tensor.h"

namespace kiln::io {

// The value of a Const node that was left in the file.
struct StoredWeight {
  int graph = 0;  // Which of a SavedModel's graphs has the node.
  std::string node;
  DType dtype = DType::kInvalid;
  Shape shape;
  std::uint64_t offset = 0;

  Tensor read(const InputFile& file) const;
};

struct ModelOutline {
  std::string bytes;
  std::vector<StoredWeight> weights;
};

// Nothing unless the file is a whole binary model, and large enough for this to pay.
std::optional<ModelOutline> read_outline(const InputFile& file);

}  // namespace kiln::io
