// Tensors of a V2 checkpoint as they are stored, for those that are not just their elements' bytes.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "io/tensorflow/format/model.pb.h"
#include "kiln/tensor.h"

namespace kiln::io {

struct RawEntry {
  tf::BundleEntryProto entry;
  std::string bytes;
};

using RawEntries = std::map<std::string, std::shared_ptr<const RawEntry>>;  // By stored key.

// Each string must be shorter than 4 GiB.
RawEntry strings_entry(const Tensor& strings);
RawEntry string_entry(std::string_view text);
// Throws DataLossError, naming `key`.
Tensor strings_in(const RawEntry& raw, const Shape& shape, std::string_view key);

}  // namespace kiln::io
