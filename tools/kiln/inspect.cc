// `kiln inspect`: loads the models, and picks what to print about them.
#include <deque>
#include <iostream>

#include "commands.h"
#include "dot.h"
#include "inspected_model.h"
#include "json.h"
#include "kiln/needs.h"
#include "summary.h"

namespace kiln::cli {
namespace {

// A finalized graph is read without a lock.
Model import_and_finalize(const Graph& graph, const std::string& file,
                          const InspectArguments& arguments) {
  Model model = import_model(graph, file, {.tags = arguments.tags}, Location());
  graph.finalize();
  return model;
}

StepSpec run_to_inspect(const Model& model, const InspectArguments& arguments) {
  StepSpec run;
  for (const std::string& name : arguments.feeds) run.feeds.push_back(model.tensor(name));
  for (const std::string& name : arguments.fetches) {
    if (name.find(':') == std::string::npos && model.operation(name).outputs().empty()) {
      run.targets.push_back(model.operation(name));
    } else {
      run.fetches.push_back(model.tensor(name));
    }
  }
  return run;
}

// The model is never freed. The process is about to end, and freeing a million nodes one at a time
// takes seconds.
const InspectedModel& load_for_good(const std::string& file, const InspectArguments& arguments) {
  static auto* const loaded = new std::deque<InspectedModel>();
  return loaded->emplace_back(file, arguments);
}

template <class Report>
void print_as_asked(const Report& report, const InspectArguments& arguments) {
  if (arguments.json) {
    print_json(std::cout, report);
  } else {
    print_text(std::cout, report);
  }
}

}  // namespace

InspectedModel::InspectedModel(const std::string& file, const InspectArguments& arguments)
    : path(file), model(import_and_finalize(graph, file, arguments)), table(graph) {
  if (!arguments.fetches.empty()) run = run_to_inspect(model, arguments);
  nodes = run ? table.select(needed_operations(*run)) : table.all();
}

void inspect(const InspectArguments& arguments) {
  const InspectedModel& model = load_for_good(arguments.model, arguments);
  if (arguments.dot) {
    print_dot(std::cout, model, arguments.depth);
  } else if (arguments.later_model.empty()) {
    print_as_asked(summarize(model), arguments);
  } else {
    print_as_asked(compare(model, load_for_good(arguments.later_model, arguments)), arguments);
  }
}

}  // namespace kiln::cli
