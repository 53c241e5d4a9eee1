#include "io/model/random_streams.h"

namespace kiln::io {
namespace {

constexpr std::int64_t kStreamFields = 3;

}  // namespace

void add_streams(const std::vector<SavedStream>& streams, const std::string& scope,
                 std::vector<TensorToSave>& tensors) {
  const auto field = [](std::uint64_t value) { return static_cast<std::int64_t>(value); };
  for (const SavedStream& stream : streams) {
    if (!stream.node.starts_with(scope)) continue;
    tensors.push_back(
        {.key = cat(kStreamKeyPrefix, stream.node.substr(scope.size())),
         .value = Tensor::of<std::int64_t>(
             {kStreamFields}, {field(stream.seed), field(stream.seed2), field(stream.position)})});
  }
}

std::vector<SavedStream> read_streams(CheckpointReader& reader, const std::string& scope) {
  std::vector<SavedStream> streams;
  for (const auto& [name, stored] : reader.tensors()) {
    if (!name.starts_with(kStreamKeyPrefix) || stored.dtype != DType::kInt64 ||
        stored.shape != Shape({kStreamFields})) {
      continue;
    }
    const auto fields = reader.read(name).values<std::int64_t>();
    streams.push_back({.node = scope + name.substr(kStreamKeyPrefix.size()),
                       .seed = static_cast<std::uint64_t>(fields[0]),
                       .seed2 = static_cast<std::uint64_t>(fields[1]),
                       .position = static_cast<std::uint64_t>(fields[2])});
  }
  return streams;
}

}  // namespace kiln::io
