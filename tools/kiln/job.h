// A model loaded for a command, with the tensors that its arguments name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "commands.h"
#include "kiln/io.h"

namespace kiln::cli {

// The two halves of an argument such as NAME=FILE.
struct NameAndValue {
  std::string name;
  std::string value;  // Empty if there is no "=".
};

// Splits at the first "=": a file's name may have one of its own, but a node's may not.
NameAndValue split_argument(const std::string& argument);

// The graph is finalized, and the model restored and initialized, by the time that it is
// constructed.
class Job {
 public:
  enum class Purpose : std::uint8_t {
    kRun,
    // The step is only planned. The job finds the fetches and the feeds that the arguments leave
    // out, and feeds() has values only for those that came from files.
    kPlan,
  };

  enum class Role : std::uint8_t { kInput, kOutput };

  explicit Job(const JobArguments& arguments, Purpose purpose = Purpose::kRun);

  const Model& model() const { return model_; }
  Session& session() { return *session_; }
  const StepSpec& spec() const { return spec_; }
  const std::vector<Tensor>& feeds() const { return feeds_; }

  // `name` is among the signature's inputs or outputs, or else a tensor's.
  Output find_tensor(const std::string& name, const Signature& signature, Role role) const;
  // Throws if the model has variables but no checkpoint. What uses their values would only complain
  // of an uninitialized one.
  void require_restored();
  // Prints or writes the values of spec().fetches.
  void print_or_write(const std::vector<Tensor>& values) const;

 private:
  void add_feeds(const JobArguments& arguments, const Signature& signature);
  void read_feeds(const JobArguments& arguments);
  void add_fetches(const JobArguments& arguments, const Signature& signature);
  void add_gradients(const JobArguments& arguments, const Signature& signature);
  void complete_for_planning(const JobArguments& arguments, const Signature& signature);

  Graph graph_;
  Model model_;
  StepSpec spec_;
  std::vector<Tensor> feeds_;
  // For each fetch, its label and the file to write it to. One without a file is printed.
  std::vector<NameAndValue> results_;
  std::optional<Session> session_;
  bool is_restored_ = true;
};

}  // namespace kiln::cli
