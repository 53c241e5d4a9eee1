// InitializeTableFromTextFile: fills a static table from a vocabulary.
#include <string>

#include "io/files/asset_folder.h"
#include "io/ops/lookup/file_bytes.h"
#include "io/ops/lookup/vocabulary.h"
#include "ops/extended/lookup/table_builder.h"
#include "ops/extended/lookup/table_update.h"

namespace kiln {
namespace {

io::VocabularyFormat vocabulary_format(const OpContext& context) {
  const TableType type = static_table_type(context);
  const Attrs& attrs = context.attrs();
  const std::string& delimiter = attrs.get_string("delimiter");
  require(delimiter.size() == 1, "delimiter should be only 1 char");
  return {.key_dtype = type.key_dtype,
          .key_index = attrs.get_int("key_index"),
          .value_dtype = type.value_dtype,
          .value_index = attrs.get_int("value_index"),
          .vocab_size = attrs.get_int("vocab_size"),
          .delimiter = delimiter[0],
          .offset = attrs.has("offset") ? attrs.get_int("offset") : 0};
}

void infer_text_file_initializer(InferContext& context) {
  io::check_format(vocabulary_format(context));
  require(context.shape(1).is_compatible_with({}), "filename should be a single string, but got ",
          context.shape(1));
}

// The rows are in the kernel's working memory, which counts towards the session's limit.
TableRows read_vocabulary(RunContext& run, const io::Path& path,
                          const io::VocabularyFormat& format) {
  const std::string_view text = io::drop_carriage_returns(io::read_in_kernel(run, path));
  const std::int64_t count = io::count_entries(text, format);
  // A string's view is the largest and the most aligned element that a vocabulary can give.
  const auto column = [&] {
    return reinterpret_cast<std::byte*>(run.temporary<std::string_view>(count).data());
  };
  std::byte* keys = column();
  std::byte* values = column();
  io::parse_entries(text, format, count, keys, values);
  return {keys, values, count};
}

Kernel prepare_text_file_initializer(PrepareContext& context) {
  context.sets_own_outputs();
  const Node& node = taken_table(context);
  return [&node, type = type_of_table(node), format = vocabulary_format(context),
          assets = io::readable_files(context)](RunContext& run) {
    TableUpdate update(run, node, type);
    if (update.reader().is_filled()) return update.leave_unchanged();
    const io::Path path = assets->find(*run.input<std::string_view>(1));
    io::about_file(path, [&] { update.replace(read_vocabulary(run, path, format)); });
  };
}

}  // namespace

void register_text_file_initializers(OpRegistry& registry) {
  for (const char* name : {"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"}) {
    registry.add({.name = name,
                  .inputs = {kUpdatedTable, input(DType::kString)},
                  .attrs = {"key_index", "value_index", "vocab_size", "delimiter", "offset"},
                  .defaults = {{"vocab_size", -1}, {"delimiter", "\t"}},
                  .infer = infer_text_file_initializer,
                  .prepare = prepare_text_file_initializer,
                  .gradient = kNoGradient});
  }
}

LookupTable ops::static_hash_table_from_file(const Graph& graph, const std::filesystem::path& file,
                                             const Operand& default_value,
                                             const TextFileOptions& options, Location where) {
  const Composite composite(graph, "static_hash_table_from_file", {default_value}, where);
  Attrs attrs = {{"key_index", options.key_index},
                 {"value_index", options.value_index},
                 {"vocab_size", options.vocab_size},
                 {"delimiter", std::string(1, options.delimiter)},
                 {io::AssetFolder::kAttr, io::AssetFolder::anywhere()}};
  if (options.offset != 0) attrs.set("offset", options.offset);  // TensorFlow 1.14 lacks it.
  return add_static_table(composite, options.key_dtype, options.value_dtype, default_value,
                          options.name, [&](const Output& handle) {
                            return add_op("InitializeTableFromTextFileV2",
                                          {handle, Tensor::scalar<std::string_view>(file.string())},
                                          attrs, "table_init", where);
                          });
}

}  // namespace kiln
