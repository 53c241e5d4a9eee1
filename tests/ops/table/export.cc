// Writes the cases as files. make_fixtures.py gets a GraphDef for each case, its feeds, and a
// manifest with a paragraph of "key value" lines for each.
#include <filesystem>
#include <fstream>

#include "kiln/io/export.h"
#include "kiln/kiln.h"
#include "tests/ops/table/built_case.h"
#include "tests/ops/table/checks.h"
#include "tests/ops/table/numbers.h"

namespace kiln::test {
namespace {

void export_case(const OpCase& op_case, const std::filesystem::path& folder,
                 std::ostream& manifest) {
  BuiltCase built(op_case, Form::kFed);
  built.build(op_case.reference ? op_case.reference : op_case.build);
  const std::string stem = op_case.file + "." + op_case.name;
  export_graph_def(built.graph(), folder / (stem + ".pb"));
  manifest << "graph " << stem << ".pb\n";
  int count = 0;
  for (const Feed& feed : built.feeds()) {
    const std::string file = cat(stem, ".", count++, ".feed.pb");
    // As a graph of one constant, which holds every dtype and every string exactly.
    const Graph holder;
    ops::constant(holder, feed.value);
    export_graph_def(holder, folder / file);
    manifest << "feed " << feed.tensor.name() << ' ' << file << '\n';
  }
  for (const Output& fetch : built.results().tensors) manifest << "fetch " << fetch.name() << '\n';
  for (const Operation& node : built.results().targets)
    manifest << "target " << node.name() << '\n';
  for (const Variable& variable : built.graph().global_variables()) {
    manifest << "variable " << variable.op().name() << '\n';
    manifest << "initializer " << variable.initializer().name() << '\n';
  }
}

}  // namespace

void export_seeds(const std::string& folder) {
  for (const OpCase& op_case : all_cases()) {
    if (!op_case.error.empty()) continue;
    try {
      BuiltCase built(op_case, Form::kConstants);
      built.build(op_case.build);
      export_meta_graph(built.graph(), cat(folder, "/", op_case.file, ".", op_case.name));
    } catch (const Error&) {
      continue;  // Some cases have no form with constants, or none that TensorFlow could load.
    }
  }
}

void export_cases(const std::string& folder) {
  std::ofstream manifest(folder + "/manifest.txt");
  for (const OpCase& op_case : all_cases()) {
    if (!op_case.error.empty() || !op_case.expected.empty()) continue;
    manifest << "name " << op_case.name << "\nfixture " << fixture_path(op_case) << '\n';
    try {
      export_case(op_case, folder, manifest);
    } catch (const Error& error) {
      manifest << "error Kiln could not export it: " << printable(error.what()) << '\n';
    }
    manifest << '\n';
  }
  check(static_cast<bool>(manifest.flush()), "cannot write the manifest in ", folder);
}

}  // namespace kiln::test
