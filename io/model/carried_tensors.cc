#include "io/model/carried_tensors.h"

namespace kiln::io {
namespace {

bool stands_for(const std::string& wanted, const std::string& key) {
  return key == wanted || (key.starts_with(wanted) && is_object_key(wanted));
}

}  // namespace

RawEntries CarriedTensors::read(CheckpointReader& reader) const {
  RawEntries entries;
  const auto& tensors = reader.tensors();
  for (const std::string& wanted : keys_) {
    for (auto tensor = tensors.lower_bound(wanted);
         tensor != tensors.end() && stands_for(wanted, tensor->first); ++tensor) {
      if (!entries.contains(tensor->first)) entries.merge(reader.read_raw(tensor->first));
    }
  }
  return entries;
}

void CarriedTensors::keep(const RawEntries& entries) {
  RawEntries merged = entries;
  const MutexLock lock(mutex_);
  merged.insert(kept_.begin(), kept_.end());
  kept_.swap(merged);
}

CarriedTensors::Contents CarriedTensors::contents() const {
  const MutexLock lock(mutex_);
  Contents contents{.entries = kept_, .missing = {}};
  for (const std::string& wanted : keys_) {
    const auto kept = kept_.lower_bound(wanted);
    if (kept == kept_.end() || !stands_for(wanted, kept->first)) contents.missing.push_back(wanted);
  }
  return contents;
}

}  // namespace kiln::io
