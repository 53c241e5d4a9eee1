// What is checked for each case. A check throws if it fails.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "kiln/session.h"
#include "tests/ops/op_case.h"

namespace kiln::test {

using OpNames = std::set<std::string>;

// The results, or the error, in every form of the inputs and without optimizations.
void check_values(const OpCase& op_case);
// Compares `results` with what the case's fixture says that TensorFlow computed.
void check_against_fixture(const OpCase& op_case, const std::vector<Tensor>& results);

// The nodes' locations, and the refusal after finalize(). Returns the ops of the refused builder.
OpNames check_builder(const OpCase& op_case);

void check_allocations(const OpCase& op_case);
void check_in_strict_host(const OpCase& op_case);
void check_warm_step_allocates_nothing(const Graph& graph, const Results& results,
                                       const Feeds& feeds);

bool has_gradients_to_check(const OpCase& op_case);
// Whether the graph has an op whose gradient is refuse_gradient().
bool refuses_gradients(const Graph& graph);
// Returns the ops whose gradients were compared with finite differences.
OpNames check_gradients(const OpCase& op_case);

// The case's fixture, relative to tests/ops: "math/unary_cases.txt".
std::string fixture_path(const OpCase& op_case);
// Writes the graphs and feeds that make_fixtures.py reads.
void export_cases(const std::string& folder);
// Writes each case with constant inputs, for the fuzzer to start from.
void export_seeds(const std::string& folder);

}  // namespace kiln::test
