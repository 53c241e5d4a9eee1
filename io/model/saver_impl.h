// What a Saver holds.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/proto/model.pb.h"
#include "kiln/io/saver.h"

namespace kiln::io {

struct SavedVariable {
  Variable variable;
  std::string key;
  std::string slice{};  // As Slice::parse() takes it; empty for the whole tensor.
};

struct SaverSpec {
  std::vector<SavedVariable> variables{};
  std::string scope{};  // An import's prefix, which the keys of random streams leave out.
  // An imported saver whose nodes can stand for this one in a .meta file.
  std::optional<tf::SaverDef> imported{};
};

}  // namespace kiln::io

namespace kiln {

struct Saver::Impl : io::SaverSpec {};

struct SaverAccess {
  static Saver make(io::SaverSpec spec) {
    return Saver(std::make_shared<const Saver::Impl>(Saver::Impl{std::move(spec)}));
  }
  static const io::SaverSpec& spec(const Saver& saver) { return *saver.impl_; }
};

}  // namespace kiln
