#include "io/control/loop_builder.h"

#include "ops/control/regions.h"

namespace kiln::io {
namespace {

TensorInfo param_info(const LoopValue& value) {
  const TensorInfo& initial = value.initial.info();
  if (is_list(value.initial)) {
    return {.dtype = initial.dtype, .kind = initial.kind, .shape = Shape::unknown()};
  }
  return {.dtype = initial.dtype,
          .shape = value.shape.is_compatible_with(initial.shape) ? value.shape : Shape::unknown()};
}

std::vector<Edge> add_params(NodeAdder& adder, RegionBuilder& builder, const Site& site,
                             const std::vector<LoopValue>& values) {
  std::vector<Edge> edges;
  edges.reserve(values.size());
  for (const LoopValue& value : values) {
    edges.push_back(value.is_invariant ? value.initial
                                       : builder.add_param(param_info(value), adder.free_name(site),
                                                           NodeSpec::Naming::kAbsolute));
  }
  return edges;
}

}  // namespace

AddedLoop add_loop_node(NodeAdder& adder, const Site& site, const std::vector<LoopValue>& values,
                        AddRegion add_condition, AddRegion add_body) {
  RegionBuilder cond_builder(adder.change());
  RegionResults made = add_condition(add_params(adder, cond_builder, site.part("tested"), values));
  require(made.results.size() == 1, "a loop's condition must have one result, but has ",
          made.results.size());
  const auto cond = cond_builder.finish({as_predicate(adder, site, made.results[0])}, made.effects);

  RegionBuilder body_builder(adder.change());
  const std::vector<Edge> params = add_params(adder, body_builder, site.part("value"), values);
  made = add_body(params);
  require(made.results.size() == values.size(), "the body of a loop with ", values.size(),
          " values has ", made.results.size(), " results");
  std::vector<Edge> initial;
  std::vector<Edge> next;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].is_invariant) continue;
    initial.push_back(values[i].initial);
    next.push_back(adder.conform(made.results[i], params[i].info()));
  }
  const auto body = body_builder.finish(std::move(next), made.effects);

  const std::string name = adder.free_name(site);
  AddedLoop loop{.node = add_while(adder.change(), adder.spec_at(site, name), initial, cond, body),
                 .last_values = {}};
  int output = 0;
  for (const LoopValue& value : values) {
    loop.last_values.push_back(value.is_invariant ? value.initial : Edge{loop.node, output++});
  }
  return loop;
}

Edge as_predicate(NodeAdder& adder, const Site& site, Edge edge) {
  edge = adder.conform(edge, {.dtype = DType::kBool});
  if (edge.info().dtype == DType::kBool) return edge;
  if (edge.info().shape.rank() > 0) {  // Such a tensor is true unless it is empty.
    edge = {adder.add_op("Size", site.part("size", {edge})), 0};
  }
  return {adder.add_op("Cast", site.part("predicate", {edge}), {{"DstT", DType::kBool}}), 0};
}

}  // namespace kiln::io
