// Saver::restore(): matching a saver's variables with a checkpoint's tensors, and reading those.
//
// A variable is looked for under its key, such as "dense/kernel". A checkpoint of TensorFlow 2 has
// keys such as "layer-0/kernel/.ATTRIBUTES/VARIABLE_VALUE" instead, and an object graph that gives
// each one's variable name, so the names are tried next. Nothing is written until all is read.
#include <algorithm>

#include "io/model/random_streams.h"
#include "io/model/saved_tables.h"
#include "io/model/saver_impl.h"
#include "io/tensorflow/checkpoint/locate.h"
#include "io/tensorflow/checkpoint/reader.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/handle_access.h"
#include "runtime/session/session_access.h"
#include "runtime/tensor/dtype_set.h"

namespace kiln::io {
namespace {

// The tensor of a checkpoint that a variable takes.
struct Match {
  Variable variable;
  std::string key;
  std::string slice;
  bool reshape = false;
};

struct Matches {
  std::vector<Match> found;
  std::vector<std::string> missing;  // Each once.
  bool misses_common_dtype = false;

  void add(const SavedVariable& saved, const std::string& key, const StoredAs& stored) {
    found.push_back({saved.variable, key, stored.slice, stored.reshape});
  }
  void add_missing(const std::string& key) {
    if (missing.empty() || missing.back() != key) missing.push_back(key);
  }
};

class Matcher {
 public:
  Matcher(const SaverSpec& spec, CheckpointReader& reader, const Path& prefix,
          std::vector<std::string>& warnings)
      : spec_(spec), reader_(reader), where_(printable(prefix.string())), warnings_(warnings) {}

  // As TensorFlow does, it tries the keys, and then the names in the checkpoint's object graph.
  std::vector<Match> run() {
    Matches by_key = match_keys();
    if (by_key.missing.empty()) {
      warn_of_differing_copies();
      return std::move(by_key.found);
    }
    const auto objects = reader_.read_object_graph();
    if (!objects && could_be_from_first_release(by_key)) {
      warnings_.push_back(cat(where_, ": the checkpoint lacks ", list_some(by_key.missing),
                              ", of dtypes that Kiln 0.1 did not save. They stay as they are."));
      return std::move(by_key.found);
    }
    if (!objects) throw NotFoundError(describe_missing(by_key));
    Matches by_name = match_names(*objects);
    if (by_name.missing.empty() && !by_name.found.empty()) return std::move(by_name.found);
    throw NotFoundError(cat(describe_missing(by_key), " It is object-based, but the names in its ",
                            "object graph do not identify ",
                            list_some(by_name.missing.empty() ? by_key.missing : by_name.missing),
                            " either."));
  }

 private:
  bool has(const std::string& key) const { return reader_.tensors().contains(key); }

  bool try_keys(const SavedVariable& saved, const StoredAs& stored, Matches& matches) const {
    const auto alias =
        std::ranges::find_if(stored.aliases, [&](const auto& key) { return has(key); });
    if (!has(stored.key) && alias == stored.aliases.end()) return false;
    matches.add(saved, has(stored.key) ? stored.key : *alias, stored);
    return true;
  }

  Matches match_keys() const {
    Matches matches;
    for (const SavedVariable& saved : spec_.variables) {
      if (try_keys(saved, saved.stored, matches)) continue;
      if (saved.fallback && try_keys(saved, *saved.fallback, matches)) continue;
      matches.add_missing(saved.stored.key);
      matches.misses_common_dtype |= kCommonDTypes.contains(saved.variable.dtype());
    }
    return matches;
  }

  // Release 0.1 left out each variable whose dtype it lacked, and its checkpoints must still open.
  bool could_be_from_first_release(const Matches& matches) const {
    if (matches.found.empty() || matches.misses_common_dtype) return false;
    return std::ranges::all_of(reader_.tensors(), [](const auto& entry) {
      return kCommonDTypes.contains(entry.second.dtype) ||
             entry.first.starts_with(kStreamKeyPrefix);
    });
  }

  Matches match_names(const tf::TrackableObjectGraph& objects) {
    HashMap<std::string, std::vector<std::string>> keys;
    for (const auto& object : objects.nodes()) {
      for (const auto& tensor : object.attributes()) {
        keys[tensor.full_name()].push_back(tensor.checkpoint_key());
      }
    }
    Matches matches;
    HashSet<std::string> taken;
    std::vector<std::string> repeated;
    for (const SavedVariable& saved : spec_.by_name ? *spec_.by_name : spec_.variables) {
      const std::string& name = saved.stored.name.empty() ? saved.stored.key : saved.stored.name;
      const auto found = keys.find(name);
      // TensorFlow 2 lets variables share a name, which then says nothing of their values.
      const bool is_shared = !taken.insert(cat(name, " ", saved.stored.slice)).second;
      if (found == keys.end() || !has(found->second.back()) || is_shared) {
        matches.add_missing(name);
        continue;
      }
      if (found->second.size() > 1) repeated.push_back(found->second.back());
      matches.add(saved, found->second.back(), saved.stored);
    }
    std::string warning =
        cat(where_, ": the checkpoint is object-based and lacks the saver's keys. ",
            "Kiln took the variables by their names in its object graph.");
    if (!repeated.empty()) {
      warning += cat(" Of several with one name it took the last: ", list_some(repeated), ".");
    }
    warnings_.push_back(std::move(warning));
    return matches;
  }

  // Training a Keras export in TensorFlow changes only one of the two copies of each weight.
  void warn_of_differing_copies() {
    if (!has(std::string(kObjectGraphKey))) return;
    const auto& tensors = reader_.tensors();
    for (const auto& [variable, stored, fallback] : spec_.variables) {
      for (const std::string& alias : stored.aliases) {
        if (!has(stored.key) || !has(alias)) continue;
        if (tensors.at(stored.key).checksum == tensors.at(alias).checksum) continue;
        warnings_.push_back(cat(where_, ": the two copies of the weights differ. For ",
                                quote(variable.op().name()), " Kiln took ", quote(stored.key),
                                ", which the model's graph reads, and not ", quote(alias), "."));
        return;
      }
    }
  }

  std::string describe_missing(const Matches& matches) const {
    const std::vector<std::string>& missing = matches.missing;
    std::string message =
        cat(where_, ": Key ", printable(missing.front()), " not found in checkpoint.");
    if (missing.size() > 1) message += cat(" It lacks ", list_some(missing), ".");
    HashSet<std::string> used = {std::string(kObjectGraphKey)};
    for (const Match& match : matches.found) used.insert(match.key);
    for (const SavedVariable& saved : spec_.variables) {
      used.insert(saved.stored.aliases.begin(), saved.stored.aliases.end());
    }
    for (const SavedTable& saved : spec_.tables) {
      used.insert({saved.stored.keys, saved.stored.values});
    }
    std::vector<std::string> unused;
    for (const auto& [key, stored] : reader_.tensors()) {
      if (!used.contains(key) && !key.starts_with(kStreamKeyPrefix)) unused.push_back(key);
    }
    if (!unused.empty()) message += cat(" No variable takes its ", list_some(unused), ".");
    return message;
  }

  const SaverSpec& spec_;
  CheckpointReader& reader_;
  std::string where_;
  std::vector<std::string>& warnings_;
};

bool is_reshaped(const Match& match) {
  return match.reshape && match.slice.empty() && match.variable.shape().is_fully_defined();
}

void check_fit(const Match& match, const StoredTensor& stored) {
  const Variable& variable = match.variable;
  const Shape wanted = match.slice.empty() ? variable.shape() : Slice::parse(match.slice).whole();
  const bool shape_fits = is_reshaped(match) ? wanted.num_elements() == stored.shape.num_elements()
                                             : wanted.is_compatible_with(stored.shape);
  if (stored.dtype == variable.dtype() && shape_fits) return;
  fail("the checkpoint has ", quote(match.key), " as ", stored.dtype, " ", stored.shape,
       ", but variable ", quote(variable.op().name()), " needs ", variable.dtype(), " ", wanted);
}

struct Restored {
  std::vector<Variable> variables;
  SavedState state;
  RawEntries carried;
  std::vector<std::string> warnings;
};

Restored read_values(const SaverSpec& spec, const Path& prefix) {
  const auto reader = CheckpointReader::open(prefix);
  Restored restored;
  const std::vector<Match> matches = Matcher(spec, *reader, prefix, restored.warnings).run();
  about_file(prefix, [&] {
    for (const Match& match : matches) check_fit(match, reader->tensors().at(match.key));
  });
  std::string key;
  Tensor whole;  // Kept, since a partitioned variable's parts come one after another.
  for (const Match& match : matches) {
    if (!whole.has_value() || match.key != key) whole = reader->read(key = match.key);
    Tensor value = match.slice.empty() ? whole : Slice::parse(match.slice).cut_from(whole);
    if (is_reshaped(match)) value = value.reshaped(match.variable.shape());
    restored.variables.push_back(match.variable);
    restored.state.values.push_back(std::move(value));
  }
  for (const SavedTable& saved : spec.tables) {
    Tensor value = read_saved_table(saved, *reader);
    if (!value.has_value()) {
      restored.warnings.push_back(cat(printable(prefix.string()), ": the checkpoint lacks ",
                                      quote(saved.stored.keys), ", so its table stays as it is."));
      continue;
    }
    restored.variables.push_back(saved.table);
    restored.state.values.push_back(std::move(value));
  }
  restored.state.streams = read_streams(*reader, spec.scope);
  if (spec.carried) restored.carried = spec.carried->read(*reader);
  return restored;
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

void Saver::restore(Session& session, const std::filesystem::path& checkpoint) const {
  const Graph graph = session.graph();
  const auto warn = [&](const std::string& message) {
    if (!message.empty()) HandleAccess::store(graph)->warn(message);
  };
  const io::FoundCheckpoint found = io::find_checkpoint(checkpoint);
  warn(found.warning);
  warn(impl_->restore_warning);
  // A warning handler may save, so none is called while the reader has the folder locked.
  const io::Restored restored = io::read_values(*impl_, *found.prefix);
  std::ranges::for_each(restored.warnings, warn);
  io::about_file(*found.prefix,
                 [&] { SessionAccess::restore(session, restored.variables, restored.state); });
  if (impl_->carried) impl_->carried->keep(restored.carried);
}

}  // namespace kiln
