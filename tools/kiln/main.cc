// The kiln program's command line. See docs/command-line.md.
#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>
#include <limits>

#include "commands.h"
#include "feed_shapes.h"

namespace kiln::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;
constexpr const char* kModelHelp =
    "A GraphDef (binary or text), a .meta, a SavedModel folder or a TensorBoard log";
constexpr const char* kTagHelp = "A tag of the graph to take from a SavedModel";

CLI::Validator name_and_file(bool needs_file) {
  const auto check = [needs_file](const std::string& argument) -> std::string {
    const std::size_t equals = argument.find('=');
    const bool fits = equals == std::string::npos ? !needs_file && !argument.empty()
                                                  : equals > 0 && equals + 1 < argument.size();
    if (fits) return {};
    return "'" + argument + "' is not " + (needs_file ? "NAME=FILE" : "NAME or NAME=FILE");
  };
  return {check, ""};
}

CLI::Validator name_and_text() {
  const auto check = [](const std::string& argument) -> std::string {
    const std::size_t equals = argument.find('=');
    return equals != std::string::npos && equals > 0 ? "" : "'" + argument + "' is not NAME=TEXT";
  };
  return {check, ""};
}

CLI::Validator name_and_shape() {
  const auto check = [](const std::string& argument) -> std::string {
    const std::size_t equals = argument.find('=');
    if (equals != std::string::npos && equals > 0 && parse_shape(argument.substr(equals + 1))) {
      return {};
    }
    return "'" + argument + "' is not NAME=SIZES, such as input=1,224,224,3";
  };
  return {check, ""};
}

// An option that may be repeated, and takes one word each time, so that MODEL may follow it.
CLI::Option* add_list(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                      const std::string& form, const std::string& help) {
  return command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void add_model(CLI::App& command, JobArguments& job) {
  command.add_option("MODEL", job.model, kModelHelp)->type_name("")->required();
  command
      .add_option("--checkpoint", job.checkpoint,
                  "The checkpoint to restore; by default, the model's own")
      ->type_name("PATH");
  command
      .add_option("--assets", job.assets,
                  "The folder of the model's vocabularies; by default, its own")
      ->type_name("PATH");
  add_list(command, "--tag", job.tags, "TAG", kTagHelp);
  command
      .add_option("--signature", job.signature,
                  "Use a signature's names, and by default its outputs")
      ->type_name("NAME");
}

// Without this check, a negative size would wrap around to a huge one.
CLI::Validator whole_size() {
  return {[](const std::string& size) {
            return size.find_first_of("-.") == std::string::npos
                       ? std::string()
                       : "'" + size + "' is not a whole, positive size, such as 1536MiB";
          },
          ""};
}

void add_job(CLI::App& command, JobArguments& job) {
  add_model(command, job);
  add_list(command, "--feed", job.feeds, "NAME=FILE",
           "Feed a tensor from a .npy, PNG or JPEG file, or a string with any file's bytes")
      ->check(name_and_file(true));
  add_list(command, "--feed-string", job.strings, "NAME=TEXT",
           "Feed a string; repeat the name for a batch")
      ->check(name_and_text());
  add_list(command, "--fetch", job.fetches, "NAME[=FILE]", "Compute a tensor")
      ->check(name_and_file(false));
  add_list(command, "--target", job.targets, "NAME", "Run a node for its effects");
  auto* of = command.add_option("--gradient-of", job.gradient_of, "The tensor to differentiate")
                 ->type_name("NAME");
  auto* wrt = command.add_option("--wrt", job.wrt, "Compute the gradient with respect to a tensor")
                  ->type_name("NAME[=FILE]")
                  ->check(name_and_file(false));
  of->needs(wrt);
  wrt->needs(of);
  command.add_option("--threads", job.threads, "The threads to use; by default, one a core")
      ->type_name("N")
      ->check(CLI::Range(0, 4096).description(""));
  command
      .add_option("--memory-limit", job.memory_limit,
                  "The most that the session may hold, such as 512MiB; tensors are computed again "
                  "to fit")
      ->type_name("SIZE")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->transform(whole_size());
}

// Refuses a job that would compute nothing.
void require_work(const JobArguments& job) {
  if (job.fetches.empty() && job.targets.empty() && job.wrt.empty() && job.signature.empty()) {
    throw CLI::RequiredError("One of --fetch, --target, --wrt or --signature");
  }
}

void add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("run", "Run a model, and print or write what it computes");
  add_job(command, arguments.job);
  command
      .add_option("--steps", arguments.steps, "Run this many times; fetches are those of the last")
      ->type_name("N")
      ->check(
          CLI::Range(std::int64_t{1}, std::numeric_limits<std::int64_t>::max()).description(""));
  command.add_option("--save", arguments.save, "Write a checkpoint after the last step")
      ->type_name("PREFIX");
  command.footer(
      R"(A fetch without a file is printed. A file that ends in .png or .jpg is written as an image.
One string is written as its bytes, unless the file ends in .npy.

Examples:
  kiln run frozen.pb --feed input=photo.jpg --fetch mask=mask.png
  kiln run saved_model --signature serving_default --feed x=x.npy
  kiln run saved_model --signature serving_default --feed-string text="a fine film"
  kiln run speech.pb --feed wav_data=yes.wav --fetch labels_softmax
  kiln run model.meta --feed x=x.npy --feed y=y.npy --target train --steps 100 --save out/model
  kiln run frozen.pb --feed x=x.npy --gradient-of loss --wrt x=saliency.npy)");
  command.callback([&arguments] {
    if (arguments.save.empty()) require_work(arguments.job);
    run(arguments);
  });
}

void add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App& command = *app.add_subcommand("bench", "Time a model's steps");
  add_job(command, arguments.job);
  command.add_option("--seconds", arguments.seconds, "How long to time warm steps; by default, 2")
      ->type_name("S")
      ->check(CLI::Range(0.0, 1e6).description(""));
  command.add_flag("--json", arguments.json, "Print one JSON object");
  command.add_flag("--profile", arguments.profile, "Also print where one step's time goes");
  command
      .add_option("--trace", arguments.trace,
                  "Write one step's trace, for Perfetto or chrome://tracing")
      ->type_name("FILE");
  command.footer(R"(Example:
  kiln bench frozen.pb --feed input=x.npy --fetch logits --threads 1 --profile)");
  command.callback([&arguments] {
    require_work(arguments.job);
    bench(arguments);
  });
}

void add_explain(CLI::App& app, ExplainArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("explain", "Show the kernels and the memory that a step is planned as");
  add_job(command, arguments.job);
  add_list(command, "--shape", arguments.job.shapes, "NAME=SIZES",
           "Plan for a feed of this shape, without a file")
      ->check(name_and_shape());
  command.add_flag("--json", arguments.json, "Print one JSON object");
  command.add_flag("--passes", arguments.passes,
                   "Also print the planner's program after each pass");
  command.add_option("--svg", arguments.svg, "Write a picture of the tensors in the arena")
      ->type_name("FILE");
  command.footer(
      R"(Nothing is run. Outputs and inputs that are not given are found as by 'kiln inspect'.

Examples:
  kiln explain frozen.pb
  kiln explain frozen.pb --shape input=8,224,224,3 --fetch logits --svg arena.svg
  kiln explain model.meta --target train --passes)");
  command.callback([&arguments] { explain(arguments); });
}

void add_freeze(CLI::App& app, FreezeArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("freeze", "Write a model's graph and variables as one GraphDef");
  add_model(command, arguments.job);
  add_list(command, "--fetch", arguments.job.fetches, "NAME",
           "An output to keep, with all that it needs");
  command.add_option("-o,--output", arguments.output, "The file to write")
      ->type_name("FILE")
      ->required();
  command.add_flag("--text", arguments.text, "Write protobuf's text format");
  command.footer(R"(Example:
  kiln freeze model.ckpt-1000.meta --fetch logits --output frozen.pb)");
  command.callback([&arguments] {
    if (arguments.job.fetches.empty() && arguments.job.signature.empty()) {
      throw CLI::RequiredError("One of --fetch or --signature");
    }
    freeze(arguments);
  });
}

void add_export(CLI::App& app, ExportArguments& arguments) {
  CLI::App& command = *app.add_subcommand("export", "Write a model as a SavedModel");
  add_model(command, arguments.job);
  add_list(command, "--feed", arguments.inputs, "[KEY=]NAME",
           "An input; by default, the placeholders that the outputs need");
  add_list(command, "--fetch", arguments.outputs, "[KEY=]NAME",
           "An output; by default, those that 'kiln inspect' finds");
  command.add_option("-o,--output", arguments.folder, "The folder to write")
      ->type_name("FOLDER")
      ->required();
  command.add_flag("--text", arguments.text, "Write protobuf's text format");
  command.footer(R"(It writes the signature "serving_default", which calls each tensor by its KEY.
Without --feed, --fetch or --signature, a SavedModel keeps its own signatures.

Examples:
  kiln export model.ckpt-1000.meta --feed image=input --fetch scores=softmax -o served/1
  kiln export frozen.pb -o served/1)");
  command.callback([&arguments] { export_model(arguments); });
}

void add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("inspect", "Show what a model holds, and what has bloated it");
  command.add_option("MODEL", arguments.model, kModelHelp)->type_name("")->required();
  auto* later = command
                    .add_option("LATER", arguments.later_model,
                                "A second model: show what grew since the first")
                    ->type_name("");
  add_list(command, "--tag", arguments.tags, "TAG", kTagHelp);
  auto* fetch = add_list(command, "--fetch", arguments.fetches, "NAME",
                         "Look only at what this tensor or node needs");
  add_list(command, "--feed", arguments.feeds, "NAME", "Leave out what only this tensor needs")
      ->needs(fetch);
  auto* json = command.add_flag("--json", arguments.json, "Print one JSON object");
  auto* dot = command.add_flag("--dot", arguments.dot, "Print the graph for Graphviz")
                  ->excludes(json)
                  ->excludes(later);
  command
      .add_option("--depth", arguments.depth,
                  "Collapse scopes at this depth; by default 1, and 0 for none")
      ->type_name("N")
      ->check(CLI::Range(0, 1000).description(""))
      ->needs(dot);
  command.footer(R"(Examples:
  kiln inspect saved_model
  kiln inspect model.meta --fetch logits --feed IteratorGetNext
  kiln inspect model-1000.meta model-9000.meta
  kiln inspect frozen.pb --dot | dot -Tsvg > graph.svg)");
  command.callback([&arguments] { inspect(arguments); });
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs TensorFlow's model files with Kiln.", "kiln");
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.require_subcommand(1);
  app.footer("'kiln COMMAND --help' gives a command's options, with examples.");
  app.get_formatter()->column_width(32);
  RunArguments run_arguments;
  add_run(app, run_arguments);
  BenchArguments bench_arguments;
  add_bench(app, bench_arguments);
  ExplainArguments explain_arguments;
  add_explain(app, explain_arguments);
  InspectArguments inspect_arguments;
  add_inspect(app, inspect_arguments);
  FreezeArguments freeze_arguments;
  add_freeze(app, freeze_arguments);
  ExportArguments export_arguments;
  add_export(app, export_arguments);
  if (argc == 1) {
    std::cerr << app.help();
    return kBadUsage;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  try {
    return kiln::cli::dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kiln: " << error.what() << '\n';
    return kiln::cli::kFailure;
  }
}
