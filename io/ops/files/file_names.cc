// The file ops that give names: ShardedFilename, ShardedFilespec and MatchingFiles.
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <system_error>

#include "io/ops/files/file_op_tools.h"

namespace kiln::io {
namespace {

constexpr const char* kWildcards = "*?[\\";

std::string shard_digits(std::int32_t number) {
  std::array<char, 16> digits = {};
  const int length = std::snprintf(digits.data(), digits.size(), "%05d", number);
  return {digits.data(), static_cast<std::size_t>(length)};
}

void infer_shard_name(InferContext& context) {
  for (int i = 0; i < context.input_count(); ++i) with_rank(context.shape(i), 0, "each input");
  context.add_output(DType::kString, {});
}

// Without a shard's number, the name is the pattern of all shards.
Kernel prepare_shard_name(PrepareContext& context) {
  return [last = context.input_count() - 1](RunContext& run) {
    const std::string shard = last == 2 ? shard_digits(*run.input<std::int32_t>(1)) : "?????";
    *run.output<std::string_view>(0) =
        run.keep(cat(*run.input<std::string_view>(0), "-", shard, "-of-",
                     shard_digits(*run.input<std::int32_t>(last))));
  };
}

// What one part of a pattern matches in `folder`. Unlike in a shell, "*" matches hidden files too.
void add_matches_in(const Path& folder, const Path& part, std::vector<Path>& matches) {
  if (part.native().find_first_of(kWildcards) == std::string::npos) {
    std::error_code error;
    if (std::filesystem::exists(folder / part, error)) matches.push_back(folder / part);
    return;
  }
  // TensorFlow gives "./name" for a wildcard in the working folder.
  for (Path& entry : list_folder(folder.empty() ? "." : folder)) {
    if (::fnmatch(part.c_str(), entry.filename().c_str(), 0) == 0) {
      matches.push_back(std::move(entry));
    }
  }
}

std::vector<Path> files_matching(const Path& pattern) {
  std::vector<Path> matches = {Path()};
  for (const Path& part : pattern) {
    for (const Path& folder : std::exchange(matches, {})) add_matches_in(folder, part, matches);
  }
  return matches;
}

Kernel prepare_matching_files(PrepareContext& context) {
  context.sets_own_outputs();
  return [](RunContext& run) {
    const Tensor patterns = run.take_input(0);
    require(patterns.shape().rank() <= 1,
            "Input patterns tensor must be scalar or vector, but had shape: ", patterns.shape());
    std::vector<std::string> names;
    for (const std::string_view pattern : patterns.values<std::string_view>()) {
      if (pattern.empty()) continue;
      for (const Path& file : files_matching(local_path(pattern))) names.push_back(file);
    }
    std::ranges::sort(names);
    set_output_to_copy(run, 0, Tensor::of<std::string>({std::ssize(names)}, names));
  };
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

void register_file_name_ops(OpRegistry& registry) {
  constexpr Param kNumber = input(DType::kInt32);
  io::add_file_op(registry, {.name = "ShardedFilename",
                             .inputs = {input(DType::kString), kNumber, kNumber},
                             .infer = io::infer_shard_name,
                             .prepare = io::prepare_shard_name});
  io::add_file_op(registry, {.name = "ShardedFilespec",
                             .inputs = {input(DType::kString), kNumber},
                             .infer = io::infer_shard_name,
                             .prepare = io::prepare_shard_name});
  io::add_file_op(
      registry, {.name = "MatchingFiles",
                 .inputs = {io::kTextInput},
                 .infer = [](InferContext& context) { context.add_output(DType::kString, {kAny}); },
                 .prepare = io::prepare_matching_files});
}

}  // namespace kiln
