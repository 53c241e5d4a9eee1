// A case in a graph of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kiln/session.h"
#include "tests/ops/op_case.h"

namespace kiln::test {

// How a case's inputs enter its graph.
enum class Form : std::uint8_t { kFed, kConstants, kUnknownSizes, kUnknownRank };

std::string describe(Form form);
// The forms other than kFed that suit a builder which needs to know that much.
std::vector<Form> other_forms(OpCase::Knowledge needs);

// For a graph that is run between additions.
SessionOptions serial_options();

class BuiltCase final : public CaseInputs {
 public:
  // Adds only the inputs. `widened` turns those of float32 into float64.
  BuiltCase(const OpCase& op_case, Form form, bool widened = false);

  // Runs the lambda.
  void build(const Builder& builder);
  // The same, calling `before_builder` just before the builder under test. `rehearsal` is the same
  // case, built: it tells what must be set up first.
  void build_after(const BuiltCase& rehearsal, const std::function<void()>& before_builder);

  const Results& results() const { return results_; }
  const Feeds& feeds() const { return feeds_; }
  const Tensor& value(int index) const { return values_.at(index); }
  // The tensor or the variable through which the case took the input.
  Output carrier(int index) const;
  // The nodes that the lambda added, without the variables that it asked for.
  std::vector<Operation> added() const;

  // The results, and then every variable's value after the run.
  std::vector<Tensor> run(const SessionOptions& options) const;

  const Graph& graph() const override { return graph_; }
  Output operator[](int index) const override { return inputs_.at(index); }
  std::vector<Output> all() const override { return inputs_; }
  Variable variable(int index) const override;
  Variable resource_variable(int index) const override;
  void feed(const Output& tensor, int index) const override;
  void end_setup() const override;

 private:
  Variable variable_of_kind(int index, bool resource) const;

  const OpCase& case_;
  Graph graph_;
  std::vector<Tensor> values_;
  std::vector<Output> inputs_;
  Results results_;
  std::function<void()> at_end_of_setup_;
  // What the lambda asks for, through its const reference.
  mutable Feeds feeds_;
  mutable std::map<int, Output> carriers_;
  mutable std::map<int, Variable> variables_;
  mutable bool has_setup_ = false;
};

}  // namespace kiln::test
