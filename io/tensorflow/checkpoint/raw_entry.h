// Tensors of a V2 checkpoint as they are stored, for those that a Tensor cannot hold.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "io/tensorflow/format/model.pb.h"

namespace kiln::io {

struct RawEntry {
  tf::BundleEntryProto entry;
  std::string bytes;
};

using RawEntries = std::map<std::string, std::shared_ptr<const RawEntry>>;  // By stored key.

// A scalar string, which must be shorter than 4 GiB.
RawEntry string_entry(std::string_view text);
// The text of a scalar string. Throws DataLossError, naming `key`.
std::string_view string_in(const RawEntry& raw, std::string_view key);

}  // namespace kiln::io
