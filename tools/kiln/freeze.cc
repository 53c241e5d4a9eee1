#include "tools/kiln/commands.h"
#include "tools/kiln/job.h"

namespace kiln::cli {

void freeze(const FreezeArguments& arguments) {
  Job job(arguments.job);
  // Says that the checkpoint is missing, where freezing would blame an uninitialized variable.
  if (arguments.job.checkpoint.empty() && !job.model().checkpoint())
    job.model().restore(job.session());
  export_frozen_graph(job.session(), job.spec().fetches, arguments.output,
                      {.as_text = arguments.text});
}

}  // namespace kiln::cli
