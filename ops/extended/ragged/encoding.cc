#include "ops/extended/ragged/encoding.h"

#include <algorithm>
#include <cstring>

namespace kiln {
namespace {

constexpr std::int64_t kWordBytes = sizeof(std::int64_t);

// Hands the pieces of the encoding to `put`, in turn.
void write_encoding(const RaggedView& tensor, FunctionRef<void(const void*, std::size_t)> put) {
  const auto put_word = [&](std::int64_t word) { put(&word, kWordBytes); };
  put_word(static_cast<std::int64_t>(tensor.dtype));
  put_word(std::ssize(tensor.splits));
  put_word(tensor.shape.rank());
  for (const std::int64_t size : tensor.shape) put_word(size);
  for (const IntSpan splits : tensor.splits) {
    put_word(std::ssize(splits));
    for (const std::int64_t split : splits) put_word(split - splits[0]);
  }
  if (tensor.dtype != DType::kString)
    return put(tensor.values, byte_size(tensor.dtype, tensor.shape));
  const auto* texts = reinterpret_cast<const std::string_view*>(tensor.values);
  for (const std::string_view text : std::span(texts, tensor.shape.num_elements())) {
    put_word(std::ssize(text));
    put(text.data(), text.size());
  }
}

class EncodingReader {
 public:
  explicit EncodingReader(std::string_view text) : rest_(text) {}

  void require_room(std::int64_t count, std::int64_t bytes_each) const {
    require(count >= 0 && count <= std::ssize(rest_) / bytes_each,
            "the input is not an encoded ragged tensor");
  }
  std::string_view take(std::int64_t count, std::int64_t bytes_each) {
    require_room(count, bytes_each);
    const std::string_view taken = rest_.substr(0, count * bytes_each);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::int64_t word() {
    std::int64_t word = 0;
    std::memcpy(&word, &take(1, kWordBytes).front(), kWordBytes);
    return word;
  }
  // A count, and then that many words.
  IntSpan words(const KernelArgs& args) {
    const std::int64_t count = word();
    require_room(count, kWordBytes);
    const std::span<std::int64_t> list = args.temporary(count);
    for (std::int64_t& item : list) item = word();
    return list;
  }

 private:
  std::string_view rest_;
};

const std::byte* decode_values(const KernelArgs& args, EncodingReader& reader, DType dtype,
                               std::int64_t count) {
  if (dtype != DType::kString) {
    const std::string_view bytes = reader.take(count, static_cast<std::int64_t>(size_of(dtype)));
    require(
        dtype != DType::kBool || bytes.find_first_not_of(std::string_view("\0\1", 2)) == bytes.npos,
        "the encoded ragged tensor has an invalid bool");
    return std::as_bytes(std::span(bytes)).data();
  }
  reader.require_room(count, kWordBytes);
  const std::span<std::string_view> texts = args.temporary<std::string_view>(count);
  for (std::string_view& text : texts) text = reader.take(reader.word(), 1);
  return std::as_bytes(texts).data();
}

}  // namespace

std::string_view encode_ragged(const KernelArgs& args, const RaggedView& tensor) {
  std::size_t length = 0;
  write_encoding(tensor, [&](const void*, std::size_t bytes) { length += bytes; });
  const std::span<char> text = args.run().keep_bytes(length);
  char* next = text.data();
  write_encoding(tensor, [&](const void* piece, std::size_t bytes) {
    next = std::copy_n(static_cast<const char*>(piece), bytes, next);
  });
  return {text.data(), length};
}

RaggedView decode_ragged(const KernelArgs& args, std::string_view text, DType dtype,
                         int ragged_rank) {
  EncodingReader reader(text);
  require(reader.word() == static_cast<std::int64_t>(dtype),
          "the encoded ragged tensor's values are not ", dtype);
  const std::int64_t levels = reader.word();
  require(levels == ragged_rank, "the encoded ragged tensor has ragged rank ", levels, ", not ",
          ragged_rank);
  const Shape shape = checked_dense_shape(reader.words(args));
  const std::span<IntSpan> splits = args.temporary<IntSpan>(levels);
  for (IntSpan& level : splits) level = reader.words(args);
  if (levels > 0) require_min_rank(shape, 1, "the encoded values");
  for (std::int64_t level = levels - 1; level >= 0; --level) {
    check_row_splits(splits[level],
                     level == levels - 1 ? shape[0] : std::ssize(splits[level + 1]) - 1);
  }
  return {splits, dtype, shape, decode_values(args, reader, dtype, shape.num_elements())};
}

}  // namespace kiln
