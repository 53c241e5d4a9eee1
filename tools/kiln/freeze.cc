// `kiln freeze`: writes a model's graph and variables as one GraphDef.
#include "commands.h"
#include "job.h"

namespace kiln::cli {

void freeze(const FreezeArguments& arguments) {
  Job job(arguments.job);
  // With variables but no checkpoint, this throws an error that says so. Freezing would only
  // complain of an uninitialized variable.
  if (arguments.job.checkpoint.empty() && !job.model().checkpoint() &&
      !job.model().saver().variables().empty()) {
    job.model().restore(job.session());
  }
  export_frozen_graph(job.session(), job.spec().fetches, arguments.output,
                      {.as_text = arguments.text});
}

}  // namespace kiln::cli
