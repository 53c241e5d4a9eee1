// Reading and writing files. Errors give only the cause; about_file() adds the name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"

namespace kiln::io {

using Path = std::filesystem::path;

// The most that Kiln holds of one file at once. It is also protobuf's limit.
inline constexpr std::size_t kMaxFileBytes = (std::size_t{1} << 31) - 1;

// Quotes a name for a message. It may come from a file, so it is shortened and made printable.
std::string quote(std::string_view name);

// Calls `body`, and puts the file's name before any error.
template <class Body>
decltype(auto) about_file(const Path& path, const Body& body) {
  const FloatMode mode;  // Parsers and image codecs compute with floats.
  try {
    return body();
  } catch (Error& error) {
    error.add_context(printable(path.string()));
    throw;
  } catch (const std::bad_alloc&) {
    throw ResourceExhaustedError(cat(printable(path.string()), ": out of memory"));
  }
}

// Throws DataLossError.
[[noreturn]] void throw_damaged(std::string_view cause);

// Throws DataLossError unless `condition` holds.
template <class... Parts>
void require_intact(bool condition, const Parts&... cause) {
  if (!condition) throw_damaged(cat(cause...));
}

// These never throw.
bool is_file(const Path& path);
bool is_folder(const Path& path);
void remove_file(const Path& path);
std::vector<Path> list_folder(const Path& folder);

// The folder that holds `path`; "." for a bare name.
Path folder_of(const Path& path);
Path with_suffix(Path path, std::string_view suffix);
void make_folders(const Path& folder);
// Waits until the disk has the folder's list of files, where the file system can say.
void sync_folder(const Path& folder);
// Replaces `to`, and syncs its folder.
void rename_durably(const Path& from, const Path& to);

// An open file descriptor, which is closed at the end. It may be -1, for none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// A regular file, read at any offset.
class InputFile {
 public:
  explicit InputFile(const Path& path);

  std::uint64_t size() const { return size_; }
  // Throws DataLossError unless the file has these bytes.
  void require_range(std::uint64_t offset, std::uint64_t count) const;
  void read(std::uint64_t offset, std::size_t count, void* out) const;

 private:
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

// All of a file or pipe, up to kMaxFileBytes.
std::string read_file(const Path& path);

// Writes all of `bytes` at once, without a buffer.
void write_all(const Descriptor& descriptor, std::string_view bytes);

// A buffered file, written from front to back. Call finish(), or its end may be lost.
class OutputFile {
 public:
  // Creates `path`, which must not exist, with the permissions of the file that it is to replace.
  explicit OutputFile(const Path& path, const Path& replaced = {});
  explicit OutputFile(Descriptor descriptor);

  void write(std::string_view bytes);
  std::uint64_t size() const { return size_; }
  // Waits until the disk has everything.
  void finish();

 private:
  void flush();

  Descriptor descriptor_;
  std::string buffer_;
  std::uint64_t size_ = 0;
};

// A file that appears whole at commit(), or never, with the permissions of the one that it
// replaces. A device, a FIFO or a name for an open descriptor, such as /dev/stdout, is written
// through.
class AtomicFile {
 public:
  explicit AtomicFile(const Path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  OutputFile& out() { return out_; }
  void commit();

 private:
  Path path_;       // Empty when writing through.
  Path temporary_;  // Empty if there is none to clean up.
  OutputFile out_;
};

// Writes a whole file through an AtomicFile.
void write_file(const Path& path, std::string_view bytes);

// Makes the threads and processes that save into one folder take turns, and keeps readers out
// meanwhile. It does nothing where the file system has no locks; any other failure is an
// error that names the folder.
class FolderLock {
 public:
  enum class Mode : std::uint8_t { kRead, kWrite };
  FolderLock(const Path& folder, Mode mode);
  ~FolderLock();

 private:
  Descriptor descriptor_;
};

}  // namespace kiln::io
