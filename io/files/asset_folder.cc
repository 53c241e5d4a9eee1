#include "io/files/asset_folder.h"

#include <algorithm>
#include <system_error>

namespace kiln::io {
namespace {

// Empty if there is no such file.
Path without_links(const Path& path) {
  std::error_code error;
  return std::filesystem::canonical(path, error);
}

bool is_under(const Path& path, const Path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

bool stays_inside(const Path& relative) {
  return relative.is_relative() && !relative.empty() &&
         std::ranges::find(relative, Path("..")) == relative.end();
}

}  // namespace

std::shared_ptr<AssetFolder> AssetFolder::nowhere() { return std::make_shared<AssetFolder>(); }

std::shared_ptr<AssetFolder> AssetFolder::anywhere() {
  std::shared_ptr<AssetFolder> assets = nowhere();
  assets->is_confined_ = false;
  return assets;
}

std::shared_ptr<AssetFolder> AssetFolder::with_file_ops() {
  std::shared_ptr<AssetFolder> assets = nowhere();
  assets->follows_file_ops_ = true;
  return assets;
}

std::shared_ptr<AssetFolder> AssetFolder::within(const Path& folder, const Path& model_file) {
  std::shared_ptr<AssetFolder> assets = nowhere();
  // A model that comes through /dev/stdin or a pipe has no folder of its own.
  const Path real_folder = without_links(folder);
  if (is_under(real_folder, "/proc") || real_folder == "/dev") return assets;
  assets->folder_ = real_folder;
  if (!model_file.empty()) assets->real_model_folder_ = without_links(model_file).parent_path();
  return assets;
}

// Caches keep a model as a folder of links, the model's own file among them. An asset may then be
// where that file really is: under the same name, as Bazel has it, or beside it in a folder named
// "blobs", as Hugging Face has it.
bool AssetFolder::allows(const Path& relative, const Path& real) const {
  if (is_under(real, folder_)) return true;
  if (real_model_folder_.empty() || !is_under(relative, "assets")) return false;
  return real == real_model_folder_ / relative ||
         (real.parent_path() == real_model_folder_ && real_model_folder_.filename() == "blobs");
}

Path AssetFolder::search(std::string_view name, bool by_last_part) const {
  constexpr std::size_t kLongestName = 4096;
  require(!name.empty(), "filename cannot be empty.");
  require(name.size() <= kLongestName && name.find('\0') == std::string_view::npos, quote(name),
          " cannot be the name of a file");
  if (!is_confined_) return name;
  require(!folder_.empty(), "the model has no folder in which to look for ", quote(name),
          follows_file_ops_ ? "; set SessionOptions::allow_file_ops to let the graph read any file"
                            : "; give one as ImportOptions::assets_folder");
  const Path given = Path(name).lexically_normal();
  const Path relative = given.is_absolute() ? given.lexically_relative(folder_) : given;
  // The folder may be the model's "assets" itself, and an asset's name begins with that word.
  const Path last = by_last_part ? Path(name.substr(name.find_last_of("/\\") + 1))
                                 : relative.lexically_relative("assets");
  for (const Path& candidate : {relative, "assets" / relative, "assets" / last, last}) {
    if (!stays_inside(candidate)) continue;
    const Path real = without_links(folder_ / candidate);
    if (real.empty() || is_folder(real)) continue;
    require(allows(candidate, real), "the asset ", quote(candidate.native()),
            " is a link to a file outside the model's folder, which Kiln does not read");
    return real;
  }
  require(stays_inside(relative), "the asset ", quote(name),
          " is outside the model's folder, where Kiln does not read",
          by_last_part ? "" : "; feed the node's output with the file's bytes");
  throw NotFoundError(cat(printable(folder_.string()), ": the model's asset ",
                          quote(relative.native()), " is missing"));
}

std::size_t AssetFolder::bytes() const {
  return sizeof(*this) + folder_.native().size() + real_model_folder_.native().size();
}

}  // namespace kiln::io
