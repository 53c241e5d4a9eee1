// Reading a whole file inside a kernel.
#pragma once

#include <span>

#include "io/files/asset_folder.h"
#include "io/files/file.h"
#include "runtime/op/op.h"

namespace kiln::io {

// Where the node may read in this session.
inline std::shared_ptr<const AssetFolder> readable_files(const PrepareContext& context) {
  auto assets = context.attrs().get_object<AssetFolder>(AssetFolder::kAttr);
  return assets->follows_file_ops() && context.allows_file_ops() ? AssetFolder::anywhere() : assets;
}

// The bytes are in the kernel's working memory, which counts towards the session's limit.
inline std::span<char> read_in_kernel(RunContext& run, const Path& path) {
  const InputFile file(path);
  if (file.size() > kMaxFileBytes) {
    throw ResourceExhaustedError(
        cat("a file of ", format_bytes(file.size()), " is past the limit of 2 GiB"));
  }
  const std::span<char> bytes = run.keep_bytes(file.size());
  file.read(0, bytes.size(), bytes.data());
  return bytes;
}

}  // namespace kiln::io
