// WriteFile: one string as the bytes of a file.
#include "io/ops/files/file_op_tools.h"

namespace kiln {
namespace {

void infer_write_file(InferContext& context) {
  with_rank(context.shape(0), 0, "the file's name");
  with_rank(context.shape(1), 0, "the contents");
}

Kernel prepare_write_file(PrepareContext& /*context*/) {
  return [](RunContext& run) {
    const io::Path path = io::local_path(*run.input<std::string_view>(0));
    io::about_file(path, [&] {
      io::make_folders(io::folder_of(path));
      io::write_file(path, *run.input<std::string_view>(1));
    });
  };
}

}  // namespace

void register_write_file_op(OpRegistry& registry) {
  io::add_file_op(registry, {.name = "WriteFile",
                             .inputs = {input(DType::kString), input(DType::kString)},
                             .traits = {.acts_outside = true},
                             .infer = infer_write_file,
                             .prepare = prepare_write_file});
}

}  // namespace kiln
