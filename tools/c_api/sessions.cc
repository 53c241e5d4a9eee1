// Sessions and steps.
#include <algorithm>

#include "boundary.h"
#include "handles.h"
#include "kiln/error.h"

// NOLINTBEGIN(readability-identifier-naming): the names are C's.
struct kiln_session_options_t {
  kiln::SessionOptions options;
  int on_growth = KILN_GROWTH_WARN;  // Checked as a session is made, where an error can be given.
};

struct kiln_run_options_t {
  std::int64_t timeout_in_ms = 0;
  kiln::Cancellation cancellation;
};

struct kiln_step_t {
  std::shared_ptr<kiln::c_api::SharedGraph> shared;
  kiln::Step step;
  // One for each feed and each fetch, so that a call need not allocate them.
  std::vector<kiln::Tensor> feeds;
  std::vector<std::span<std::byte>> buffers;
};
// NOLINTEND(readability-identifier-naming)

namespace kiln::c_api {
namespace {

SessionOptions session_options_for(const kiln_session_options_t* given) {
  if (given == nullptr) return {};
  if (given->on_growth < KILN_GROWTH_WARN || given->on_growth > KILN_GROWTH_ALLOW) {
    throw InvalidArgumentError("on_growth cannot be " + std::to_string(given->on_growth));
  }
  SessionOptions options = given->options;
  options.on_growth = static_cast<OnGrowth>(given->on_growth);
  return options;
}

RunOptions run_options_for(const kiln_run_options_t* given) {
  return given != nullptr ? RunOptions{given->timeout_in_ms, &given->cancellation} : RunOptions();
}

StepSpec step_spec_for(const kiln_session_t* session, const kiln_step_spec_t* given) {
  const Graph& graph = required(session, "session").shared->graph();
  const kiln_step_spec_t& names = required(given, "spec");
  StepSpec spec;
  for (const char* name : array_of(names.feeds, names.feed_count, "the list of feeds")) {
    spec.feeds.push_back(graph.get_tensor_by_name(text_of(name, "a feed's name")));
  }
  for (const char* name : array_of(names.fetches, names.fetch_count, "the list of fetches")) {
    spec.fetches.push_back(graph.get_tensor_by_name(text_of(name, "a fetch's name")));
  }
  for (const char* name : array_of(names.targets, names.target_count, "the list of targets")) {
    spec.targets.push_back(graph.get_operation_by_name(text_of(name, "a target's name")));
  }
  return spec;
}

const Tensor& tensor_at(kiln_tensor_t* const* tensors, std::size_t index) {
  return required((&required(tensors, "the list of tensors"))[index], "a tensor").value;
}

// Sets the caller's results to NULL, as they stay if the run fails.
std::span<kiln_tensor_t*> cleared(kiln_tensor_t** results, std::size_t count) {
  const std::span<kiln_tensor_t*> slots = array_of(results, count, "results");
  std::ranges::fill(slots, nullptr);
  return slots;
}

void hand_over(const std::vector<Tensor>& values, std::span<kiln_tensor_t*> results) {
  std::vector<std::unique_ptr<kiln_tensor_t>> handles;
  for (const Tensor& value : values) handles.push_back(std::make_unique<kiln_tensor_t>(value));
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = handles[i].release();
}

// Holds the caller's tensors for one call. Keeping them longer would delay their deleters.
class HeldFeeds {
 public:
  explicit HeldFeeds(kiln_step_t& step) : feeds_(step.feeds) {}
  HeldFeeds(const HeldFeeds&) = delete;
  HeldFeeds& operator=(const HeldFeeds&) = delete;
  ~HeldFeeds() { std::ranges::fill(feeds_, Tensor()); }

  std::span<const Tensor> hold(kiln_tensor_t* const* tensors) {
    for (std::size_t i = 0; i < feeds_.size(); ++i) feeds_[i] = tensor_at(tensors, i);
    return feeds_;
  }

 private:
  std::vector<Tensor>& feeds_;
};

}  // namespace

extern "C" {

kiln_session_options_t* kiln_session_options_create(kiln_error_t** error) {
  return result_of(error, [] { return new kiln_session_options_t; });
}

void kiln_session_options_destroy(kiln_session_options_t* options) { delete options; }

void kiln_session_options_set_threads(kiln_session_options_t* options, int threads) {
  if (options != nullptr) options->options.threads = threads;
}

void kiln_session_options_set_memory_limit(kiln_session_options_t* options, size_t bytes) {
  if (options != nullptr) options->options.memory_limit = bytes;
}

void kiln_session_options_set_max_plan_bytes(kiln_session_options_t* options, size_t bytes) {
  if (options != nullptr) options->options.max_plan_bytes = bytes;
}

void kiln_session_options_set_on_growth(kiln_session_options_t* options, int on_growth) {
  if (options != nullptr) options->on_growth = on_growth;
}

void kiln_session_options_set_allow_file_ops(kiln_session_options_t* options, int allow) {
  if (options != nullptr) options->options.allow_file_ops = allow != 0;
}

kiln_run_options_t* kiln_run_options_create(kiln_error_t** error) {
  return result_of(error, [] { return new kiln_run_options_t; });
}

void kiln_run_options_destroy(kiln_run_options_t* options) { delete options; }

void kiln_run_options_set_timeout(kiln_run_options_t* options, int64_t milliseconds) {
  if (options != nullptr) options->timeout_in_ms = milliseconds;
}

void kiln_run_options_cancel(kiln_run_options_t* options) {
  if (options != nullptr) options->cancellation.cancel();
}

kiln_session_t* kiln_session_create(kiln_graph_t* graph, const kiln_session_options_t* options,
                                    const char* file, int line, kiln_error_t** error) {
  return result_of(error, [&] {
    SharedGraph& shared = *required(graph, "graph").shared;
    return new kiln_session_t{graph->shared, Session(shared.graph(), session_options_for(options),
                                                     shared.location(file, line))};
  });
}

void kiln_session_close(kiln_session_t* session) {
  if (session != nullptr) session->session.close();
}

void kiln_session_destroy(kiln_session_t* session) { delete session; }

kiln_code_t kiln_session_run(kiln_session_t* session, const kiln_step_spec_t* spec,
                             kiln_tensor_t* const* feeds, kiln_tensor_t** results,
                             const kiln_run_options_t* options, kiln_error_t** error) {
  return code_of(error, [&] {
    const auto slots = cleared(results, required(spec, "spec").fetch_count);
    const StepSpec run = step_spec_for(session, spec);
    Feeds values;
    for (const Output& tensor : run.feeds)
      values.push_back({tensor, tensor_at(feeds, values.size())});
    hand_over(session->session.run(run.fetches, values, run.targets, run_options_for(options)),
              slots);
  });
}

kiln_code_t kiln_session_initialize(kiln_session_t* session, kiln_error_t** error) {
  return code_of(error, [&] { required(session, "session").session.initialize(); });
}

kiln_tensor_t* kiln_session_read(const kiln_session_t* session, const char* variable,
                                 kiln_error_t** error) {
  return result_of(error, [&] {
    const Graph& graph = required(session, "session").shared->graph();
    return new kiln_tensor_t(session->session.read(variable_named(graph, variable)));
  });
}

kiln_code_t kiln_session_write(kiln_session_t* session, const char* const* variables,
                               kiln_tensor_t* const* values, size_t count, kiln_error_t** error) {
  return code_of(error, [&] {
    const Graph& graph = required(session, "session").shared->graph();
    std::vector<std::pair<Variable, Tensor>> writes;
    for (const char* name : array_of(variables, count, "variables")) {
      writes.emplace_back(variable_named(graph, name), tensor_at(values, writes.size()));
    }
    session->session.write(writes);
  });
}

kiln_code_t kiln_session_copy_state(const kiln_session_t* from, kiln_session_t* to,
                                    kiln_error_t** error) {
  return code_of(error,
                 [&] { copy_state(required(from, "from").session, required(to, "to").session); });
}

kiln_code_t kiln_session_memory(const kiln_session_t* session, size_t* bytes,
                                kiln_error_t** error) {
  return code_of(error, [&] {
    required(bytes, "bytes") = required(session, "session").session.memory().total();
  });
}

kiln_code_t kiln_session_trim(kiln_session_t* session, kiln_error_t** error) {
  return code_of(error, [&] { required(session, "session").session.trim(); });
}

kiln_step_t* kiln_step_create(kiln_session_t* session, const kiln_step_spec_t* spec,
                              kiln_error_t** error) {
  return result_of(error, [&] {
    const StepSpec run = step_spec_for(session, spec);
    return new kiln_step_t{session->shared, session->session.prepare(run),
                           std::vector<Tensor>(run.feeds.size()),
                           std::vector<std::span<std::byte>>(run.fetches.size())};
  });
}

void kiln_step_destroy(kiln_step_t* step) { delete step; }

kiln_code_t kiln_step_run(kiln_step_t* step, kiln_tensor_t* const* feeds, kiln_tensor_t** results,
                          const kiln_run_options_t* options, kiln_error_t** error) {
  return code_of(error, [&] {
    HeldFeeds held(required(step, "step"));
    const auto slots = cleared(results, step->buffers.size());
    hand_over(step->step(held.hold(feeds), run_options_for(options)), slots);
  });
}

kiln_code_t kiln_step_run_into(kiln_step_t* step, kiln_tensor_t* const* feeds,
                               kiln_buffer_t* results, const kiln_run_options_t* options,
                               kiln_error_t** error) {
  return code_of(error, [&] {
    HeldFeeds held(required(step, "step"));
    const std::span<kiln_buffer_t> buffers = array_of(results, step->buffers.size(), "results");
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      step->buffers[i] =
          array_of(static_cast<std::byte*>(buffers[i].data), buffers[i].bytes, "a result's data");
    }
    const std::vector<Shape>& shapes =
        step->step.run_into(held.hold(feeds), step->buffers, run_options_for(options));
    for (std::size_t i = 0; i < buffers.size(); ++i) buffers[i].shape = to_c(shapes[i]);
  });
}

}  // extern "C"
}  // namespace kiln::c_api
