// The commands of the kiln program, and their arguments. A command throws to report a failure.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::cli {

// What to load, and what to compute.
struct JobArguments {
  std::string model;
  std::string checkpoint;
  std::string assets;
  std::vector<std::string> tags;
  std::string signature;
  std::vector<std::string> feeds;    // NAME=FILE
  std::vector<std::string> strings;  // NAME=TEXT
  std::vector<std::string> shapes;   // NAME=SIZES; only for `explain`.
  std::vector<std::string> fetches;  // NAME[=FILE]
  std::vector<std::string> targets;
  std::string gradient_of;
  std::vector<std::string> wrt;  // NAME[=FILE]
  int threads = 0;
  std::size_t memory_limit = 0;
};

struct RunArguments {
  JobArguments job;
  std::int64_t steps = 1;
  std::string save;
};

struct BenchArguments {
  JobArguments job;
  double seconds = 2;
  bool json = false;
  bool profile = false;
  std::string trace;
};

struct ExplainArguments {
  JobArguments job;
  bool json = false;
  bool passes = false;
  std::string svg;
};

struct FreezeArguments {
  JobArguments job;
  std::string output;
  bool text = false;
};

struct ExportArguments {
  JobArguments job;
  std::vector<std::string> inputs;   // [KEY=]NAME
  std::vector<std::string> outputs;  // [KEY=]NAME
  std::string folder;
  bool text = false;
};

struct InspectArguments {
  std::string model;
  std::string later_model;  // If set, the report is of what grew.
  std::vector<std::string> tags;
  std::vector<std::string> feeds;  // Only names.
  std::vector<std::string> fetches;
  bool json = false;
  bool dot = false;
  int depth = 1;
};

void run(const RunArguments& arguments);
void bench(const BenchArguments& arguments);
void explain(const ExplainArguments& arguments);
void freeze(const FreezeArguments& arguments);
void export_model(const ExportArguments& arguments);
void inspect(const InspectArguments& arguments);

}  // namespace kiln::cli
