// `kiln explain`: plans a step without running it, and shows the plan.
#include <iostream>
#include <sstream>

#include "commands.h"
#include "job.h"
#include "json.h"

namespace kiln::cli {

void explain(const ExplainArguments& arguments) {
  Job job(arguments.job, Job::Purpose::kPlan);
  const Step step = job.session().prepare(job.spec());
  const Explanation explanation = step.explain({.passes = arguments.passes});
  if (arguments.json) {
    print_json(std::cout, explanation);
  } else {
    std::cout << explanation;
  }
  if (arguments.svg.empty()) return;
  std::ostringstream svg;
  explanation.write_svg(svg);
  std::cout.flush();  // The file may be standard output.
  write_whole_file(arguments.svg, svg.str());
}

}  // namespace kiln::cli
