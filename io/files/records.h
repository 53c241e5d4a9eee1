// TFRecord, the container of TensorBoard's event files. A file is a row of records, each of them:
//
//     length (8 bytes)   checksum of the length (4)   data   checksum of the data (4)
//
// A writer only appends, so a file that is still open, or whose writer was killed, may end in the
// middle of a record. That is no damage.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "io/files/file.h"

namespace kiln::io {

inline constexpr std::size_t kRecordHeaderBytes = 12;

// Whether `bytes` begin with a length and its checksum.
bool starts_with_record(std::string_view bytes);

// Holds one record at a time, so a file may have any size. The source must outlive the reader.
class RecordReader {
 public:
  explicit RecordReader(const InputFile& file);
  explicit RecordReader(std::string_view bytes);

  // The next record's data; nothing after the last whole one. Throws DataLossError for a wrong
  // checksum.
  std::optional<std::string> next();
  // Once next() has given nothing: whether a part of a record is left.
  bool is_cut_short() const { return offset_ < size_; }

 private:
  std::string read(std::uint64_t offset, std::size_t count) const;
  bool only_zeros_remain() const;

  std::function<void(std::uint64_t offset, std::size_t count, char* out)> read_;
  std::uint64_t size_;
  std::uint64_t offset_ = 0;
};

// Appends records to a file without a buffer, so that a killed process loses none that it wrote.
class RecordWriter {
 public:
  // Creates the file. Nothing if its name is taken.
  static std::optional<RecordWriter> create(const Path& path);

  // If it throws, it has taken back the part of the record that it wrote.
  void append(std::string_view data);
  // False once the file is deleted, or ends in a part of a record that could not be taken back.
  // Nobody could read what is appended then.
  bool is_usable() const;
  // Waits until the disk has everything.
  void sync() const;

 private:
  explicit RecordWriter(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  Descriptor descriptor_;
  bool is_torn_ = false;
};

}  // namespace kiln::io
