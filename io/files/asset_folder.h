// Finding the files that a model's nodes name, without leaving the model's folder.
#pragma once

#include <memory>
#include <string_view>

#include "io/files/file.h"
#include "runtime/op/attrs.h"

namespace kiln::io {

// Where a node may read. An op that reads a file needs this attribute, which no file can spell, so
// only an import or a builder can grant it.
class AssetFolder : public AttrObject {
 public:
  static constexpr const char* kAttr = "_kiln_asset_folder";

  // For a node whose file the program itself names.
  static std::shared_ptr<AssetFolder> anywhere();
  // For a model that has no folder.
  static std::shared_ptr<AssetFolder> nowhere();
  // For a piece of a program's graph: anywhere in a session that allows file ops, else nowhere.
  static std::shared_ptr<AssetFolder> with_file_ops();
  // `model_file` may be empty.
  static std::shared_ptr<AssetFolder> within(const Path& folder, const Path& model_file);

  // The file that `name` stands for, with its links resolved. A relative name starts at the folder.
  // A name from the machine that wrote the model stands for the file with its last part, in
  // "assets" or in the folder itself. Throws InvalidArgumentError if the name or a link leads
  // outside, and NotFoundError if there is no such file.
  Path find(std::string_view name) const { return search(name, /*by_last_part=*/true); }
  // The same for a name that may be the user's own, so that no other file may stand for it.
  Path find_exactly(std::string_view name) const { return search(name, /*by_last_part=*/false); }

  bool follows_file_ops() const { return follows_file_ops_; }

  std::size_t bytes() const override;

 private:
  Path search(std::string_view name, bool by_last_part) const;
  bool allows(const Path& relative, const Path& real) const;

  bool is_confined_ = true;
  bool follows_file_ops_ = false;
  Path folder_;             // Without links. Empty if nothing may be read.
  Path real_model_folder_;  // Where the model's own file is, if that is a link to elsewhere.
};

}  // namespace kiln::io
