#include "io/tensorflow/import/nodes/loop_builder.h"

#include "ops/control/regions.h"

namespace kiln::io {
namespace {

TensorInfo param_info(const LoopValue& value) {
  const TensorInfo& initial = value.initial.info();
  if (value.initial.info().is_list()) {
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

// `edge`, or a node that fails when it runs if `edge` cannot have the wanted shape. A loop whose
// shapes cannot work may be in a branch that is never taken, so it must still load.
Edge with_shape_of(NodeAdder& adder, const Site& site, const Edge& edge, const TensorInfo& wanted) {
  if (wanted.shape.is_compatible_with(edge.info().shape)) return edge;
  return {adder.add_checked_op("EnsureShape", site.part("kept_shape", {edge}),
                               {{"shape", wanted.shape}}, {wanted}),
          0};
}

}  // namespace

AddedLoop add_loop_node(NodeAdder& adder, const Site& site, const std::vector<LoopValue>& values,
                        AddRegion add_condition, AddRegion add_body) {
  RegionBuilder cond_builder(adder.change());
  RegionResults made = add_condition(add_params(adder, cond_builder, site.part("tested"), values));
  require(made.results.size() == 1, "a loop's condition must have one result, but has ",
          made.results.size());
  const Edge condition = with_shape_of(adder, site, as_predicate(adder, site, made.results[0]),
                                       {.dtype = DType::kBool});
  const auto cond = cond_builder.finish({condition}, made.effects);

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
    const TensorInfo& declared = params[i].info();
    next.push_back(with_shape_of(adder, site, adder.conform(made.results[i], declared), declared));
  }
  const auto body = body_builder.finish(std::move(next), made.effects);

  const std::string name = adder.free_name(site);
  AddedLoop loop{
      .node = add_while(adder.change(), adder.owner_spec_at(site, name), initial, cond, body),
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
