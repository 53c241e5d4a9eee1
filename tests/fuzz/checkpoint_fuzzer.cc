// An input is a V1 checkpoint, or a V2 index followed by its data. It is also tried as a state
// file.
#include "io/files/bytes.h"
#include "io/files/crc32c.h"
#include "io/files/wire_format.h"
#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/reader.h"
#include "kiln/io/saver.h"
#include "tests/fuzz/fuzzer.h"

namespace kiln::fuzzing {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr std::size_t kFooterBytes = 48;
constexpr std::size_t kTrailerBytes = 5;

void seal(std::string& table, std::uint64_t offset, std::uint64_t size) {
  if (offset > table.size() || size > table.size() ||
      offset + size + kTrailerBytes > table.size()) {
    return;
  }
  std::string checksum;
  io::append_number<std::uint32_t>(checksum, io::masked_crc32c(table.substr(offset, size + 1)));
  table.replace(offset + size + 1, checksum.size(), checksum);
}

// Puts the checksums of a table with one block of data right, as a forger would. Otherwise hardly
// any input would get past them.
std::string sealed(std::string table) {
  if (table.size() < kFooterBytes) return table;
  std::string_view footer = std::string_view(table).substr(table.size() - kFooterBytes);
  std::uint64_t places[4] = {};  // The offsets and sizes of the two blocks that follow the data.
  for (std::uint64_t& place : places) io::take_varint(footer, place);
  seal(table, 0, places[0] - kTrailerBytes);
  seal(table, places[2], places[3]);
  return table;
}

std::filesystem::path put_checkpoint(std::string_view bytes) {
  const std::size_t magic = bytes.find(kMagic);
  const std::size_t end = magic == std::string_view::npos ? bytes.size() : magic + kMagic.size();
  const std::string table = sealed(std::string(bytes.substr(0, end)));
  if (end == bytes.size()) return put("v1", table);
  for (const char* shard : {"00000-of-00001", "00000-of-00002", "00001-of-00002"}) {
    put(std::string("v2.data-") + shard, bytes.substr(end));
  }
  return put("v2.index", table);
}

// What a restore reads beside the numbers.
void read_the_rest(const std::filesystem::path& file) {
  const auto reader = io::CheckpointReader::open(io::strip_checkpoint_suffix(file));
  for (const auto& [key, stored] : reader->tensors()) reader->read_raw(key);
  reader->read_object_graph();
}

}  // namespace
}  // namespace kiln::fuzzing

KILN_FUZZER(bytes) {
  namespace fuzzing = kiln::fuzzing;
  const std::filesystem::path file = fuzzing::put_checkpoint(bytes);
  fuzzing::attempt([&] { kiln::read_checkpoint(file); });
  fuzzing::attempt([&] { fuzzing::read_the_rest(file); });
  kiln::latest_checkpoint(fuzzing::put("checkpoint", bytes).parent_path(), {});
}
