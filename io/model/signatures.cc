#include "io/model/signatures.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "io/model/root_functions.h"
#include "io/model/saver_impl.h"
#include "runtime/graph/name_table.h"

namespace kiln::io {
namespace {

constexpr const char* kDefaultSignature = "serving_default";

// A sparse or ragged entry stands for several tensors, each of which adds to the key.
void add_entry(const tf::SignatureDef::Entry& entry, TensorNames& names) {
  const tf::SignatureDef::TensorInfo& info = entry.value();
  if (info.has_coo_sparse()) {
    names[entry.key() + "/indices"] = info.coo_sparse().indices_tensor_name();
    names[entry.key() + "/values"] = info.coo_sparse().values_tensor_name();
    names[entry.key() + "/dense_shape"] = info.coo_sparse().dense_shape_tensor_name();
  } else if (info.has_composite_tensor()) {
    int part = 0;
    for (const auto& component : info.composite_tensor().components()) {
      names[cat(entry.key(), "/", part++)] = component.name();
    }
  } else {
    names[entry.key()] = info.name();
  }
}

Signatures::const_iterator default_among(const Signatures& signatures) {
  const auto found = signatures.find(kDefaultSignature);
  return found != signatures.end() ? found : signatures.find(std::string(kCallSignature));
}

std::string joined_names(const Signatures& signatures) {
  const std::vector<std::string_view> names = keys_of(signatures);
  return printable(absl::StrJoin(std::vector<std::string>(names.begin(), names.end()), ", "));
}

std::ptrdiff_t count_known(const TensorNames& known, const std::vector<std::string>& names) {
  return std::ranges::count_if(names,
                               [&](const std::string& name) { return known.contains(name); });
}

}  // namespace

Signatures signatures_of(const tf::MetaGraphDef& meta) {
  Signatures signatures;
  for (const auto& signature : meta.signature_def()) {
    if (!is_callable_signature(signature.key())) continue;
    SignatureNames& names = signatures[signature.key()] = {};
    for (const auto& entry : signature.value().inputs()) add_entry(entry, names.inputs);
    for (const auto& entry : signature.value().outputs()) add_entry(entry, names.outputs);
  }
  return signatures;
}

const SignatureNames& find_signature(const Signatures& signatures, std::string_view name) {
  const auto found =
      name == kDefaultSignature ? default_among(signatures) : signatures.find(std::string(name));
  if (found != signatures.end()) return found->second;
  const std::string names = joined_names(signatures);
  throw NotFoundError(cat("there is no signature named ", quote(name), "; it has ",
                          names.empty() ? "none" : names));
}

SignatureNames likely_signature(const Signatures& signatures,
                                const std::vector<std::string>& inputs,
                                const std::vector<std::string>& outputs) {
  Signatures best;
  std::ptrdiff_t most = 0;
  for (const auto& [name, signature] : signatures) {
    const auto known =
        count_known(signature.inputs, inputs) + count_known(signature.outputs, outputs);
    if (known > most) best.clear();
    most = std::max(most, known);
    if (known == most) best.emplace(name, signature);
  }
  if (const auto found = default_among(best); found != best.end()) return found->second;
  if (best.size() == 1) return best.begin()->second;
  require(most == 0, "the names fit several signatures (", joined_names(best),
          "); choose one with CallOptions::signature, or give the tensors' own names");
  return {};
}

std::string describe_missing(std::string_view role, std::string_view name,
                             const std::vector<std::string_view>& names) {
  const std::string others = list_some({names.begin(), names.end()});
  return cat("the signature has no ", role, " named ", quote(name), others.empty() ? "" : ", only ",
             others, ".", suggest_names(name, names));
}

}  // namespace kiln::io
