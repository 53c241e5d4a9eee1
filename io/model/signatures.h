// The names in a SavedModel's signatures, and the tensors of the file that they stand for.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/tensorflow/format/model.pb.h"

namespace kiln::io {

// From a signature's name for a tensor to the file's.
using TensorNames = std::map<std::string, std::string>;

struct SignatureNames {
  TensorNames inputs;
  TensorNames outputs;
};

using Signatures = std::map<std::string, SignatureNames>;

// Those that can be called.
Signatures signatures_of(const tf::MetaGraphDef& meta);

// Throws NotFoundError, which lists those that there are.
const SignatureNames& find_signature(const Signatures& signatures, std::string_view name);

// The signature that has the most of these names: the default one if it is among those, and an
// empty one if there are no signatures. Throws InvalidArgumentError if several others would do.
SignatureNames likely_signature(const Signatures& signatures,
                                const std::vector<std::string>& inputs,
                                const std::vector<std::string>& outputs);

// "the signature has no input named 'a', only 'aa', 'x'. Did you mean 'aa'?"
std::string describe_missing(std::string_view role, std::string_view name,
                             const std::vector<std::string_view>& names);

template <class Map>
std::vector<std::string_view> keys_of(const Map& map) {
  std::vector<std::string_view> keys;
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

}  // namespace kiln::io
