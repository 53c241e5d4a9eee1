#include "io/model/imported_keys.h"

#include <algorithm>

namespace kiln::io {
namespace {

constexpr std::string_view kKeysAttachment = "io.keys";

}  // namespace

std::size_t ImportedKeys::bytes() const {
  std::size_t total = sizeof(*this);
  for (const auto& import : imports) {
    if (import->object_graph) total += import->object_graph->size();
    total += import->stored.size() * sizeof(StoredAs);
    total += import->tables.size() * sizeof(TableStoredAs);
  }
  return total;
}

std::vector<const KeysOfImport*> ImportedKeys::object_models() const {
  std::vector<const KeysOfImport*> models;
  for (const auto& import : imports) {
    if (import->object_graph) models.push_back(import.get());
  }
  if (std::ranges::any_of(models, &KeysOfImport::is_collected)) {
    std::erase_if(models, [](const KeysOfImport* model) { return !model->is_collected; });
  }
  return models;
}

const StoredAs* ImportedKeys::find(const Node* variable) const {
  for (const auto& import : imports) {
    const auto found = import->stored.find(variable);
    if (found == import->stored.end()) continue;
    if (!import->object_graph) return &found->second;
    const std::vector<const KeysOfImport*> models = object_models();
    return models.size() == 1 && models.front() == import.get() ? &found->second : nullptr;
  }
  return nullptr;
}

const TableStoredAs* ImportedKeys::find_table(const Node* table) const {
  for (const auto& import : imports) {
    const auto found = import->tables.find(table);
    if (found != import->tables.end()) return &found->second;
  }
  return nullptr;
}

std::shared_ptr<const ImportedKeys> imported_keys(const GraphStore& store) {
  const auto keys =
      std::dynamic_pointer_cast<const ImportedKeys>(store.attachment(kKeysAttachment));
  return keys ? keys : std::make_shared<ImportedKeys>();
}

void record_keys(Change& change, KeysOfImport keys) {
  const auto record = std::make_shared<ImportedKeys>();
  record->imports = imported_keys(change.store())->imports;
  record->imports.push_back(std::make_shared<const KeysOfImport>(std::move(keys)));
  change.set_attachment(kKeysAttachment, record);
}

}  // namespace kiln::io
