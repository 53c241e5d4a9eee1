#include "io/tensorflow/format/import_record.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "io/tensorflow/format/proto_file.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {
namespace {

constexpr std::string_view kAttachment = "io.imports";

struct ImportedFile {
  std::size_t fingerprint = 0;
  int imports = 0;
  Location first;
  std::vector<std::string> warned_lines;
  std::shared_ptr<const std::string> functions;  // Serialized, which is far smaller.
};

struct ImportRecord : AttrObject {
  std::vector<ImportedFile> files;

  std::size_t bytes() const override {
    std::size_t total = sizeof(*this);
    for (const ImportedFile& file : files) total += sizeof(file) + file.functions->size();
    return total;
  }
};

std::vector<ImportedFile> imported_files(const GraphStore& store) {
  const auto record = std::dynamic_pointer_cast<const ImportRecord>(store.attachment(kAttachment));
  return record ? record->files : std::vector<ImportedFile>();
}

std::string warn_once(ImportedFile& file, Location where, std::string_view source) {
  const std::string line = where.to_string();
  if (std::ranges::find(file.warned_lines, line) != file.warned_lines.end()) return {};
  file.warned_lines.push_back(line);
  const std::string first = file.first.to_string();
  return cat(line, " imports ", printable(source), " into a graph that has it already",
             first == line ? "" : ", from " + first,
             ".\n  Each import adds all of the model's nodes and weights again. Import it once, "
             "call finalize(), and keep the graph and its session for every prediction. To apply "
             "it to a second tensor, use Model::call().");
}

}  // namespace

Repetition record_import(Change& change, std::size_t fingerprint, std::string_view source,
                         const tf::FunctionDefLibrary& functions) {
  const auto record = std::make_shared<ImportRecord>();
  record->files = imported_files(change.store());
  Repetition repetition;
  const auto file = std::ranges::find(record->files, fingerprint, &ImportedFile::fingerprint);
  if (file == record->files.end()) {
    record->files.push_back(
        {.fingerprint = fingerprint,
         .imports = 1,
         .first = change.location(),
         .warned_lines = {},
         .functions = std::make_shared<std::string>(functions.SerializeAsString())});
  } else {
    repetition.earlier_imports = file->imports++;
    // A scratch gives its nodes back when it ends.
    if (!change.store().is_scratch()) {
      repetition.warning = warn_once(*file, change.location(), source);
    }
  }
  change.set_attachment(kAttachment, record);
  return repetition;
}

void export_functions(const GraphStore& store, tf::GraphDef& graph) {
  HashMap<std::string, const tf::FunctionDef*> written;
  HashSet<std::string> differentiated;
  for (const ImportedFile& file : imported_files(store)) {
    tf::FunctionDefLibrary library;
    parse_binary(*file.functions, library);
    for (const tf::GradientDef& gradient : library.gradient()) {
      if (differentiated.insert(gradient.function_name()).second) {
        *graph.mutable_library()->add_gradient() = gradient;
      }
    }
    for (const tf::FunctionDef& function : library.function()) {
      const tf::FunctionDef*& earlier = written[function.signature().name()];
      if (earlier == nullptr) {
        earlier = &(*graph.mutable_library()->add_function() = function);
      } else if (!google::protobuf::util::MessageDifferencer::Equals(*earlier, function)) {
        fail("two imported files have different functions named ",
             quote(function.signature().name()));
      }
    }
  }
}

}  // namespace kiln::io
