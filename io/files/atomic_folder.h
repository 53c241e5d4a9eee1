// A folder that appears whole, or never.
#pragma once

#include "io/files/file.h"

namespace kiln::io {

// The files are written into a folder beside `path`, which commit() puts in its place. A folder
// that is there by then is deleted, with all that it holds.
class AtomicFolder {
 public:
  explicit AtomicFolder(const Path& path);
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder();

  const Path& draft() const { return draft_; }
  void commit();

 private:
  Path path_;
  Path draft_;
};

}  // namespace kiln::io
