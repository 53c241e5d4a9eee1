// Importing models, and their checkpoints.
#include <map>

#include "boundary.h"
#include "handles.h"
#include "kiln/error.h"

// NOLINTBEGIN(readability-identifier-naming): the names are C's.
struct kiln_import_options_t {
  kiln::ImportOptions options;
  std::map<std::string, std::string> input_map;  // To names, since there is no graph yet.
};

struct kiln_model_t {
  std::shared_ptr<kiln::c_api::SharedGraph> shared;
  kiln::Model model;
};

struct kiln_saver_t {
  std::shared_ptr<kiln::c_api::SharedGraph> shared;
  kiln::Saver saver;
};
// NOLINTEND(readability-identifier-naming)

namespace kiln::c_api {
namespace {

ImportOptions import_options_for(const Graph& graph, const kiln_import_options_t* given) {
  if (given == nullptr) return {};
  ImportOptions options = given->options;
  for (const auto& [name, tensor] : given->input_map) {
    options.input_map[name] = graph.get_tensor_by_name(tensor);
  }
  return options;
}

const Model& model_of(const kiln_model_t* model) { return required(model, "model").model; }

Signature signature_of(const kiln_model_t* model, const char* name) {
  return name != nullptr ? model_of(model).signature(name) : model_of(model).signature();
}

kiln_names_t* new_keys(const std::map<std::string, Output>& tensors) {
  std::vector<std::string> keys;
  for (const auto& [key, tensor] : tensors) keys.push_back(key);
  return new kiln_names_t{std::move(keys)};
}

Endpoints endpoints_for(const kiln_model_t* model) {
  std::vector<Output> declared;
  for (const std::string& name : model_of(model).signature_names()) {
    try {
      for (const auto& output : model->model.signature(name).outputs) {
        declared.push_back(output.second);
      }
    } catch (const NotFoundError&) {
      continue;  // The signature names a tensor that the file lacks, so it is no guide.
    }
  }
  return suggest_endpoints(model->shared->graph(), declared);
}

kiln_names_t* new_names(const std::vector<Output>& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const Output& tensor : tensors) names.push_back(tensor.name());
  return new kiln_names_t{std::move(names)};
}

}  // namespace

extern "C" {

kiln_import_options_t* kiln_import_options_create(kiln_error_t** error) {
  return result_of(error, [] { return new kiln_import_options_t; });
}

void kiln_import_options_destroy(kiln_import_options_t* options) { delete options; }

kiln_code_t kiln_import_options_set_prefix(kiln_import_options_t* options, const char* prefix,
                                           kiln_error_t** error) {
  return code_of(error,
                 [&] { required(options, "options").options.prefix = text_of(prefix, "prefix"); });
}

kiln_code_t kiln_import_options_set_assets_folder(kiln_import_options_t* options,
                                                  const char* folder, kiln_error_t** error) {
  return code_of(error, [&] {
    required(options, "options").options.assets_folder = text_of(folder, "folder");
  });
}

kiln_code_t kiln_import_options_add_tag(kiln_import_options_t* options, const char* tag,
                                        kiln_error_t** error) {
  return code_of(
      error, [&] { required(options, "options").options.tags.emplace_back(text_of(tag, "tag")); });
}

kiln_code_t kiln_import_options_map_input(kiln_import_options_t* options, const char* name,
                                          const char* tensor, kiln_error_t** error) {
  return code_of(error, [&] {
    required(options, "options").input_map[text_of(name, "name")] = text_of(tensor, "tensor");
  });
}

kiln_model_t* kiln_import_model(kiln_graph_t* graph, const char* path,
                                const kiln_import_options_t* options, const char* file, int line,
                                kiln_error_t** error) {
  return result_of(error, [&] {
    SharedGraph& shared = *required(graph, "graph").shared;
    return new kiln_model_t{graph->shared, import_model(shared.graph(), text_of(path, "path"),
                                                        import_options_for(shared.graph(), options),
                                                        shared.location(file, line))};
  });
}

kiln_model_t* kiln_import_model_from_bytes(kiln_graph_t* graph, const void* data, size_t bytes,
                                           const kiln_import_options_t* options, const char* file,
                                           int line, kiln_error_t** error) {
  return result_of(error, [&] {
    SharedGraph& shared = *required(graph, "graph").shared;
    return new kiln_model_t{graph->shared,
                            import_model_from_bytes(shared.graph(), bytes_at(data, bytes),
                                                    import_options_for(shared.graph(), options),
                                                    shared.location(file, line))};
  });
}

void kiln_model_destroy(kiln_model_t* model) { delete model; }

char* kiln_model_tensor(const kiln_model_t* model, const char* name, kiln_error_t** error) {
  return result_of(error,
                   [&] { return new_text(model_of(model).tensor(text_of(name, "name")).name()); });
}

kiln_names_t* kiln_model_signatures(const kiln_model_t* model, kiln_error_t** error) {
  return result_of(error, [&] { return new kiln_names_t{model_of(model).signature_names()}; });
}

kiln_names_t* kiln_model_inputs(const kiln_model_t* model, const char* signature,
                                kiln_error_t** error) {
  return result_of(error, [&] { return new_keys(signature_of(model, signature).inputs); });
}

kiln_names_t* kiln_model_outputs(const kiln_model_t* model, const char* signature,
                                 kiln_error_t** error) {
  return result_of(error, [&] { return new_keys(signature_of(model, signature).outputs); });
}

char* kiln_model_input(const kiln_model_t* model, const char* signature, const char* name,
                       kiln_error_t** error) {
  return result_of(error, [&] {
    return new_text(signature_of(model, signature).input(text_of(name, "name")).name());
  });
}

char* kiln_model_output(const kiln_model_t* model, const char* signature, const char* name,
                        kiln_error_t** error) {
  return result_of(error, [&] {
    return new_text(signature_of(model, signature).output(text_of(name, "name")).name());
  });
}

kiln_names_t* kiln_model_likely_inputs(const kiln_model_t* model, kiln_error_t** error) {
  return result_of(error, [&] { return new_names(endpoints_for(model).inputs); });
}

kiln_names_t* kiln_model_likely_outputs(const kiln_model_t* model, kiln_error_t** error) {
  return result_of(error, [&] { return new_names(endpoints_for(model).outputs); });
}

char* kiln_model_checkpoint(const kiln_model_t* model, kiln_error_t** error) {
  return result_of(error,
                   [&] { return new_text(model_of(model).checkpoint().value_or("").native()); });
}

kiln_code_t kiln_model_restore(const kiln_model_t* model, kiln_session_t* session,
                               kiln_error_t** error) {
  return code_of(error, [&] { model_of(model).restore(required(session, "session").session); });
}

kiln_code_t kiln_model_run_init_op(const kiln_model_t* model, kiln_session_t* session,
                                   kiln_error_t** error) {
  return code_of(error, [&] { model_of(model).run_init_op(required(session, "session").session); });
}

kiln_saver_t* kiln_saver_create(const kiln_graph_t* graph, const char* const* variables,
                                size_t count, kiln_error_t** error) {
  return result_of(error, [&] {
    const Graph& source = required(graph, "graph").shared->graph();
    SaverOptions options;
    for (const char* name : array_of(variables, count, "variables")) {
      options.variables.push_back(variable_named(source, name));
    }
    return new kiln_saver_t{graph->shared, Saver(source, options)};
  });
}

kiln_saver_t* kiln_model_saver(const kiln_model_t* model, kiln_error_t** error) {
  return result_of(error, [&] {
    const Saver saver = model_of(model).saver();
    return new kiln_saver_t{model->shared, saver};
  });
}

void kiln_saver_destroy(kiln_saver_t* saver) { delete saver; }

char* kiln_saver_save(const kiln_saver_t* saver, const kiln_session_t* session, const char* prefix,
                      int64_t global_step, size_t max_to_keep, kiln_error_t** error) {
  return result_of(error, [&] {
    SaveOptions options{.max_to_keep = max_to_keep};
    if (global_step >= 0) options.global_step = global_step;
    const Session& saved = required(session, "session").session;
    return new_text(
        required(saver, "saver").saver.save(saved, text_of(prefix, "prefix"), options).native());
  });
}

kiln_code_t kiln_saver_restore(const kiln_saver_t* saver, kiln_session_t* session,
                               const char* checkpoint, kiln_error_t** error) {
  return code_of(error, [&] {
    required(saver, "saver")
        .saver.restore(required(session, "session").session, text_of(checkpoint, "checkpoint"));
  });
}

}  // extern "C"
}  // namespace kiln::c_api
