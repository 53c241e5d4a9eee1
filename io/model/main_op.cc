#include "io/model/main_op.h"

#include <algorithm>

#include "io/model/saver_impl.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/tables.h"
#include "runtime/op/file_op.h"
#include "runtime/session/session_access.h"

namespace kiln::io {
namespace {

const tf::CollectionDef& collection_named(const tf::MetaGraphDef& meta, std::string_view name) {
  for (const auto& collection : meta.collection_def()) {
    if (collection.key() == name) return collection.value();
  }
  return tf::CollectionDef::default_instance();
}

std::string main_op_name(const tf::MetaGraphDef& meta) {
  for (const auto& signature : meta.signature_def()) {
    const auto& outputs = signature.value().outputs();
    if (signature.key() == "__saved_model_init_op" && !outputs.empty()) {
      return outputs[0].value().name();
    }
  }
  for (const char* key : {"saved_model_main_op", "legacy_init_op"}) {
    const auto& names = collection_named(meta, key).node_list().value();
    if (!names.empty()) return names[0];
  }
  return {};
}

// A frozen graph has no collections, but may have the node that tf.tables_initializer() makes.
std::vector<std::string> table_initializer_names(const tf::MetaGraphDef& meta) {
  const auto& listed = collection_named(meta, kTableInitializerCollection).node_list().value();
  std::vector<std::string> names(listed.begin(), listed.end());
  if (!names.empty()) return names;
  for (const tf::NodeDef& node : meta.graph_def().node()) {
    const std::string& name = node.name();
    if (name == "init_all_tables" || name.ends_with("/init_all_tables")) names.push_back(name);
  }
  return names;
}

Feeds asset_feeds(GraphStore& store, const tf::MetaGraphDef& meta, const NodesByName& nodes) {
  std::vector<tf::AssetFileDef> assets(meta.asset_file_def().begin(), meta.asset_file_def().end());
  for (const auto& packed : collection_named(meta, "saved_model_assets").packed_list().value()) {
    if (!assets.emplace_back().ParseFromString(packed.value())) assets.pop_back();
  }
  Feeds feeds;
  HashSet<Edge> fed;
  for (const tf::AssetFileDef& asset : assets) {
    Edge edge = find_edge(nodes, asset.tensor_info().name());
    if (edge.node == nullptr || edge.node->outputs.empty() || edge.node->region != nullptr)
      continue;
    edge.index = std::max(edge.index, 0);
    const TensorInfo& info = edge.info();
    const bool takes_name =
        info.dtype == DType::kString && !info.is_list() && info.shape.is_compatible_with({});
    if (!takes_name || !fed.insert(edge).second) continue;
    feeds.push_back({HandleAccess::output(store.shared_from_this(), edge),
                     Tensor::scalar<std::string_view>(asset_name(asset))});
  }
  return feeds;
}

// The nodes that the targets group together.
Targets parts_of(const Targets& targets) {
  Targets parts;
  HashSet<const Node*> seen;
  Targets pending = targets;
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const Operation target = pending[next];
    if (!seen.insert(HandleAccess::resolve(target).edge.node).second) continue;
    if (target.type() != "NoOp") {
      parts.push_back(target);
      continue;
    }
    for (const Operation& control : target.control_inputs()) pending.push_back(control);
  }
  return parts;
}

// Why the targets cannot start to run; empty if they can.
std::string obstacle_to(const Targets& targets, const Feeds& feeds) {
  RunQuery query;
  for (const Feed& feed : feeds) query.fed[HandleAccess::resolve(feed.tensor).edge] = 0;
  for (const Operation& target : targets) {
    query.targets.push_back(HandleAccess::resolve(target).edge.node);
  }
  const PrunedGraph needs = find_needs(std::move(query));
  for (const Node* node : needs.nodes) {
    if (needs.is_idle(*node)) continue;
    // Whether a file op runs is for the session to say.
    if (!node->runnable() && file_op_in(node->attrs) == nullptr) {
      return cat("Kiln cannot run ", node->describe());
    }
    if (node->op->traits.feedable && node->inputs.empty()) {
      return cat("it needs a value for ", node->describe());
    }
  }
  return {};
}

// Returns why the run failed, if the model may still be of use; else empty.
std::string try_to_run(const MainOp& main_op, const Targets& targets, Session& session) {
  try {
    SessionAccess::run_once(session, targets, main_op.assets);
    return {};
  } catch (const UnimplementedError& error) {
    return error.what();
  } catch (const NotFoundError& error) {
    return error.what();
  } catch (const InvalidArgumentError& error) {
    if (main_op.is_required) throw;
    return error.what();
  } catch (const FailedPreconditionError& error) {
    if (main_op.is_required) throw;
    return error.what();
  }
}

}  // namespace

MainOp find_main_op(GraphStore& store, const ModelFile& file, const NodesByName& nodes,
                    const std::vector<std::string>& more) {
  const std::string own = file.kind == ModelKind::kSavedModel ? main_op_name(file.meta) : "";
  std::vector<std::string> names =
      own.empty() ? table_initializer_names(file.meta) : std::vector{own};
  names.insert(names.end(), more.begin(), more.end());
  MainOp main_op{.assets = asset_feeds(store, file.meta, nodes), .is_required = !own.empty()};
  for (const std::string& name : names) {
    const Node* node = find_edge(nodes, name).node;
    if (node == nullptr || node->region != nullptr) continue;
    main_op.targets.push_back(HandleAccess::operation(store.shared_from_this(), node));
  }
  return main_op;
}

void run_main_op(const MainOp& main_op, const std::string& source, Session& session) {
  Targets parts = parts_of(main_op.targets);
  std::vector<std::string> left_out;
  std::string first_cause;
  const auto is_left_out = [&](const Operation& part, const std::string& cause) {
    if (cause.empty()) return false;
    if (left_out.empty()) first_cause = cause;
    left_out.push_back(part.name());
    return true;
  };
  if (!obstacle_to(parts, main_op.assets).empty()) {
    std::erase_if(parts, [&](const Operation& part) {
      return is_left_out(part, obstacle_to({part}, main_op.assets));
    });
  }
  about_file(source, [&] {
    if (parts.empty() || try_to_run(main_op, parts, session).empty()) return;
    for (const Operation& part : parts) is_left_out(part, try_to_run(main_op, {part}, session));
  });
  if (left_out.empty()) return;
  HandleAccess::store(session.graph())
      ->warn(cat(printable(source), ": the model was initialized without ", list_some(left_out),
                 ": ", first_cause));
}

}  // namespace kiln::io
