// write_zip(): libzip writes the archive, through a source that passes it on to an OutputFile.
#include <zip.h>

#include <array>
#include <cerrno>
#include <exception>
#include <new>

#include "io/files/zip_archive.h"

namespace kiln::io {
namespace {

// libzip writes a member, seeks back to fill in its header, and then seeks to the end again. An
// OutputFile cannot seek, so this holds each member in memory until that second seek.
class ZipSink {
 public:
  explicit ZipSink(OutputFile& out) : out_(out) {}

  // The callback of a libzip source. No exception may pass through libzip, so it keeps them.
  static zip_int64_t call(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& sink = *static_cast<ZipSink*>(self);
    try {
      return sink.execute(command, data, size);
    } catch (...) {
      sink.error_ = std::current_exception();
      return -1;
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  zip_int64_t execute(zip_source_cmd_t command, void* data, zip_uint64_t size) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_WRITE:
        held_.replace(position_, size, static_cast<const char*>(data), size);
        position_ += size;
        return static_cast<zip_int64_t>(size);
      case ZIP_SOURCE_TELL_WRITE:
        return static_cast<zip_int64_t>(out_.size() + position_);
      case ZIP_SOURCE_SEEK_WRITE:
        seek(*static_cast<const zip_source_args_seek_t*>(data));
        return 0;
      case ZIP_SOURCE_COMMIT_WRITE:
        pass_on();
        return 0;
      case ZIP_SOURCE_ERROR: {
        const zip_error_t error = {.zip_err = ZIP_ER_WRITE, .sys_err = EIO, .str = nullptr};
        return zip_error_to_data(&error, data, size);
      }
      default:  // The other commands read the old content, which is empty, or need nothing done.
        return 0;
    }
  }

  void seek(const zip_source_args_seek_t& target) {
    position_ = static_cast<std::uint64_t>(target.offset) - out_.size();
    if (target.whence != SEEK_SET || position_ > held_.size()) {
      throw InternalError("libzip went outside the member that it is writing");
    }
    if (position_ == held_.size()) pass_on();
  }

  void pass_on() {
    out_.write(held_);
    held_.clear();
    position_ = 0;
  }

  OutputFile& out_;
  std::string held_;            // What follows the bytes that `out_` has.
  std::uint64_t position_ = 0;  // In `held_`.
  std::exception_ptr error_;
};

[[noreturn]] void throw_unwritable(zip_t* archive) {
  if (zip_error_code_zip(zip_get_error(archive)) == ZIP_ER_MEMORY) throw std::bad_alloc();
  throw InternalError(cat("libzip could not write the archive: ", zip_strerror(archive)));
}

zip_buffer_fragment_t as_fragment(std::string_view bytes) {
  // libzip only reads a fragment, but does not say so.
  return {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
}

void add_member(zip_t* archive, const ZipInput& input, bool compressed) {
  require(input.name.size() <= UINT16_MAX, "the name ", quote(input.name), " is too long");
  require(input.name.find('\0') == std::string::npos, "the name ", quote(input.name),
          " has a zero byte");
  if (compressed) check_uncompressed_size(input.header.size() + input.body.size());

  const std::array parts = {as_fragment(input.header), as_fragment(input.body)};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  if (source == nullptr) throw_unwritable(archive);
  const zip_int64_t index = zip_file_add(archive, input.name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) {
    zip_source_free(source);
    throw_unwritable(archive);
  }
  constexpr zip_uint32_t kLevel = 6;           // zlib's default. libzip's is 9, which is slower.
  constexpr zip_uint16_t kStartOf1980 = 0x21;  // The earliest date that the format has.
  const zip_int32_t method = compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE;
  if (zip_set_file_compression(archive, index, method, compressed ? kLevel : 0) != 0 ||
      zip_file_set_dostime(archive, index, 0, kStartOf1980, 0) != 0) {
    throw_unwritable(archive);
  }
}

}  // namespace

void write_zip(OutputFile& out, const std::vector<ZipInput>& inputs, bool compressed) {
  if (inputs.empty()) {
    // libzip writes nothing for an archive without members, which is an end record of zeros.
    out.write(std::string("PK\x05\x06").append(18, '\0'));
    return;
  }
  ZipSink sink(out);
  zip_source_t* source = zip_source_function_create(ZipSink::call, &sink, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  std::unique_ptr<zip, DiscardZip> archive(zip_open_from_source(source, ZIP_TRUNCATE, nullptr));
  if (!archive) {
    zip_source_free(source);
    throw std::bad_alloc();
  }
  for (const ZipInput& input : inputs) add_member(archive.get(), input, compressed);

  zip_t* closing = archive.release();
  if (zip_close(closing) == 0) return;
  archive.reset(closing);  // zip_close() frees the archive only if it succeeds.
  sink.rethrow();
  throw_unwritable(closing);
}

}  // namespace kiln::io
