// LevelDB's sorted tables: a V2 checkpoint's index, and the whole of a V1 checkpoint.
//
//   data blocks | meta block | index block | footer
//
// The footer gives the offset and size (the "handle") of the index block, which gives those of the
// data blocks. LevelDB trusts all these sizes and allocates them, so Table checks them first.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/files/file.h"
#include "runtime/base/function_ref.h"

namespace kiln::io {

// Verifies the checksum of whatever it reads, and throws DataLossError.
class Table {
 public:
  explicit Table(const Path& path);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

  std::optional<std::string> find(std::string_view key) const;
  // Calls `visit` with each key and value, in order.
  void for_each(FunctionRef<void(std::string_view, std::string_view)> visit) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

void write_table(OutputFile& out, const std::map<std::string, std::string>& entries);

}  // namespace kiln::io
