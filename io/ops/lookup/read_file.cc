// ReadFile: the bytes of a file as one string.
#include "kiln/io/read_file.h"

#include "io/files/asset_folder.h"
#include "io/ops/lookup/file_bytes.h"
#include "ops/common/builder.h"

namespace kiln {
namespace {

void infer_read_file(InferContext& context) {
  context.add_output(DType::kString, with_rank(context.shape(0), 0, "the file's name"));
}

Kernel prepare_read_file(PrepareContext& context) {
  return [assets = io::readable_files(context)](RunContext& run) {
    const io::Path path = assets->find_exactly(*run.input<std::string_view>(0));
    io::about_file(path, [&] {
      const std::span<char> bytes = io::read_in_kernel(run, path);
      *run.output<std::string_view>(0) = {bytes.data(), bytes.size()};
    });
  };
}

}  // namespace

void register_read_file_op(OpRegistry& registry) {
  registry.add({.name = "ReadFile",
                .inputs = {input(DType::kString)},
                .traits = {.stateful = true},
                .infer = infer_read_file,
                .prepare = prepare_read_file,
                .gradient = kNoGradient});
}

Output ops::read_file(const Operand& filename, const OpOptions& options, Location where) {
  return add_tensor("ReadFile", {filename}, {{io::AssetFolder::kAttr, io::AssetFolder::anywhere()}},
                    options.name, where);
}

}  // namespace kiln
