#include "tests/ops/table/checks.h"

#include <optional>
#include <string_view>

#include "kiln/error.h"
#include "tests/ops/table/built_case.h"
#include "tests/ops/table/numbers.h"
#include "tests/support/allocations.h"

namespace kiln::test {
namespace {

struct Variant {
  Form form = Form::kFed;
  SessionOptions options = serial_options();
  std::string what;
};

// The first is the one that is compared with TensorFlow; the others are compared with it.
std::vector<Variant> variants_of(const OpCase& op_case) {
  std::vector<Variant> variants = {
      {.options = {.threads = 3}, .what = "with fed inputs and three threads"},
      {.options = {.threads = 1, .optimizations = Optimizations::none()},
       .what = "without optimizations"}};
  for (const Form form : other_forms(op_case.builder_needs)) {
    variants.push_back({.form = form, .what = describe(form)});
  }
  return variants;
}

std::vector<Tensor> compute(const OpCase& op_case, const Variant& variant) try {
  BuiltCase built(op_case, variant.form);
  built.build(op_case.build);
  built.graph().finalize();
  std::vector<Tensor> values = built.run(variant.options);

  for (std::size_t i = 0; i < built.results().tensors.size(); ++i) {
    const Output& result = built.results().tensors[i];
    check(
        result.dtype() == values[i].dtype() && result.shape().is_compatible_with(values[i].shape()),
        variant.what, ", result ", i, " was inferred as ", result.dtype(), " ", result.shape(),
        " but is ", values[i].dtype(), " ", values[i].shape());
  }
  const BuiltCase untouched(op_case, variant.form);
  for (int i = 0; i < static_cast<int>(op_case.inputs.size()); ++i) {
    check(built.value(i) == untouched.value(i), variant.what, ", the run wrote to input ", i);
  }
  return values;
} catch (Error& error) {
  if (op_case.error.empty()) error.add_context(variant.what);
  throw;
}

void check_results(const OpCase& op_case, const std::vector<Tensor>& actual,
                   const std::vector<Tensor>& expected, const std::string& what) {
  check(actual.size() == expected.size(), what, ", there are ", actual.size(),
        " results and variables, expected ", expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    check_close(actual[i], expected[i], bound_for(expected[i].dtype(), op_case.bound),
                cat(what, ", result ", i));
  }
}

void check_error(const OpCase& op_case, const Variant& variant) {
  try {
    compute(op_case, variant);
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    // What a builder notices in known shapes, some op inside it notices in unknown ones.
    const bool own_words = variant.form == Form::kFed;
    check(!own_words || std::string_view(error.what()).find(op_case.error) != std::string::npos,
          variant.what, ", the error does not contain '", op_case.error, "': ", error.what());
    return;
  }
  check(false, variant.what, ", there was no error; expected '", op_case.error, "'");
}

void check_refusal(const OpCase& op_case, const BuiltCase& rehearsal) {
  BuiltCase built(op_case, Form::kFed);
  std::size_t nodes = 0;
  std::size_t bytes = 0;
  try {
    built.build_after(rehearsal, [&] {
      built.graph().finalize();
      nodes = built.graph().node_count();
      bytes = built.graph().bytes();
    });
  } catch (const GraphFinalizedError& error) {
    check(std::string_view(error.what()).find(op_case.file + "_cases.cc:") != std::string::npos,
          "the refusal does not name the case's line: ", error.what());
    check(built.graph().node_count() == nodes && built.graph().bytes() == bytes,
          "the refused builder changed the graph");
    return;
  }
  check(false, "the builder was not refused after finalize()");
}

// The ops that the builder under test adds. It is all or nothing, so the smallest budget of nodes
// under which anything is added admits just those.
OpNames ops_of_first_builder(const OpCase& op_case, const BuiltCase& rehearsal) {
  OpNames names;
  for (std::size_t budget = 1; names.empty() && budget <= rehearsal.added().size(); ++budget) {
    BuiltCase built(op_case, Form::kFed);
    std::size_t before = 0;
    try {
      built.build_after(rehearsal, [&] {
        before = built.graph().node_count();
        built.graph().set_budget({.nodes = before + budget});
      });
    } catch (const ResourceExhaustedError&) {
      if (built.graph().node_count() == before) continue;
    }
    const std::vector<Operation> nodes = built.graph().get_operations();
    for (std::size_t i = before; i < nodes.size(); ++i) names.insert(nodes[i].type());
  }
  return names;
}

}  // namespace

void check_values(const OpCase& op_case) {
  std::optional<std::vector<Tensor>> first;
  for (const Variant& variant : variants_of(op_case)) {
    if (!op_case.error.empty()) {
      check_error(op_case, variant);
    } else if (first) {
      check_results(op_case, compute(op_case, variant), *first, variant.what);
    } else if (first = compute(op_case, variant); op_case.expected.empty()) {
      check_against_fixture(op_case, *first);
    } else {
      check_results(op_case, *first, op_case.expected, variant.what);
    }
  }
}

OpNames check_builder(const OpCase& op_case) {
  BuiltCase rehearsal(op_case, Form::kFed);
  rehearsal.build(op_case.build);
  if (rehearsal.added().empty()) return {};
  for (const Operation& node : rehearsal.added()) {
    check(std::string_view(node.location().file) == op_case.where.file, "the node '", node.name(),
          "' is credited to ", node.location().to_string(), ", not to the case");
  }
  check_refusal(op_case, rehearsal);
  return ops_of_first_builder(op_case, rehearsal);
}

void check_warm_step_allocates_nothing(const Graph& graph, const Results& results,
                                       const Feeds& feeds) {
  StepSpec spec = {.fetches = results.tensors, .targets = results.targets};
  std::vector<Tensor> values;
  for (const Feed& feed : feeds) {
    spec.feeds.push_back(feed.tensor);
    values.push_back(feed.value);
  }
  Session session(graph, serial_options());
  session.initialize(feeds);
  Step step = session.prepare(spec);
  for (int warm_up = 0; warm_up < 3; ++warm_up) step(values);

  const AllocationCounter allocations;
  step(values);
  step(values);
  const std::int64_t count = allocations.count();
  check(count == 0, "two warm steps made ", count, " heap allocations");
}

void check_allocations(const OpCase& op_case) {
  BuiltCase built(op_case, Form::kFed);
  built.build(op_case.build);
  built.graph().finalize();
  check_warm_step_allocates_nothing(built.graph(), built.results(), built.feeds());
}

}  // namespace kiln::test
