// `kiln freeze`: writes a model's graph and variables as one GraphDef.
#include "commands.h"
#include "job.h"

namespace kiln::cli {

void freeze(const FreezeArguments& arguments) {
  Job job(arguments.job);
  job.require_restored();
  export_frozen_graph(job.session(), job.spec().fetches, arguments.output,
                      {.as_text = arguments.text});
}

}  // namespace kiln::cli
