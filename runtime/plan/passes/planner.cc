#include "runtime/plan/passes/planner.h"

#include "runtime/plan/passes/passes.h"
#include "runtime/plan/passes/reshape.h"
#include "runtime/plan/verifier.h"

namespace kiln {

void run_passes(Compilation& compilation, Stage first) {
  const Optimizations& optimizations = compilation.program.environment().optimizations;
  Verifier verifier;
  compilation.program.sort();
  for (const Pass& pass : kPasses) {
    if (pass.stage < first || !pass.is_on(optimizations)) continue;
    try {
      pass.run(compilation);
      if (plans_are_verified()) verifier.verify(compilation.program);
    } catch (InternalError& error) {
      error.add_context(cat("the pass ", pass.name));
      throw;
    }
    if (compilation.after_each_pass) compilation.after_each_pass(pass.name);
  }
}

Plan make_plan(const PlanRequest& request, const PlanEnvironment& environment,
               std::unique_ptr<Reshaper>* reshaper) {
  return plan_program(environment, reshaper, [&](Compilation& compilation) {
    compilation.request = &request;
    run_passes(compilation, Stage::kBuild);
  });
}

std::vector<TensorInfo> infer_fetches(const PlanRequest& request,
                                      const PlanEnvironment& environment) {
  Compilation compilation(environment);
  compilation.request = &request;
  compilation.builder.skip_expansion();
  passes::prune(compilation);
  passes::specialize(compilation);
  std::vector<TensorInfo> infos;
  infos.reserve(request.fetches.size());
  for (std::size_t i = 0; i < request.fetches.size(); ++i) {
    infos.push_back(compilation.program.end().inputs[i]->info());
  }
  return infos;
}

}  // namespace kiln
