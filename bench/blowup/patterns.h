/// \file
/// The ways in which real programs make a graph grow, each with its cures.
#pragma once

#include <kiln/kiln.h>

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace kiln::bench {

/// How a loop is written.
enum class Form : std::uint8_t {
  kLeaking,    ///< It adds nodes to the graph in every iteration.
  kFinalized,  ///< All building is hoisted out of it, and the graph is finalized.
  kScratch,    ///< It builds in a Scratch, on top of the finalized graph.
};

/// "leaking", "finalized" or "scratch".
std::string_view name_of(Form form);

/// One iteration of a loop. Every form of a pattern gives the same results.
using Body = std::function<Tensor(Session& session)>;

/// A job that a program repeats.
struct Pattern {
  std::string_view name;   ///< As on the command line.
  std::string_view title;  ///< As in the charts.
  /// Builds what comes before the loop, and returns the loop's body.
  Body (*build)(const Graph& graph, Form form);
  /// The forms that apply.
  std::vector<Form> forms = {Form::kLeaking, Form::kFinalized, Form::kScratch};
};

/// All patterns, in the order of docs/leaks.md.
const std::vector<Pattern>& patterns();

/// The pattern of that name. Throws NotFoundError.
const Pattern& find_pattern(std::string_view name);

/// A pattern in one form, ready for its first iteration. It runs on one thread.
class Loop {
 public:
  /// Builds the graph, finalizes it unless the form leaks, and initializes the variables.
  Loop(const Pattern& pattern, Form form, OnGrowth on_growth = OnGrowth::kAllow,
       std::size_t max_plan_bytes = SessionOptions::kAutomatic);

  /// Runs one iteration.
  Tensor step() {
    ++iterations_;
    return body_(session_);
  }
  /// Runs until `count` iterations have been made in all.
  void run_until(std::int64_t count) {
    while (iterations_ < count) step();
  }

  /// The iterations begun so far.
  std::int64_t iterations() const { return iterations_; }
  /// The loop's graph.
  const Graph& graph() const { return graph_; }
  /// The loop's session.
  Session& session() { return session_; }

 private:
  Graph graph_;
  Body body_;
  Session session_;
  std::int64_t iterations_ = 0;
};

}  // namespace kiln::bench
