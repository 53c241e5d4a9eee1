#include "json.h"

#include <nlohmann/json.hpp>
#include <ostream>
#include <utility>

#include "kiln/error.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

void print_line(std::ostream& out, const Json& json) {
  // A name in a file need not be UTF-8.
  out << json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
}

template <class Item>
Json list_json(const std::vector<Item>& items, Json (*item_json)(const Item&)) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(item_json(item));
  return list;
}

// Null for an unknown rank; -1 for an unknown size.
Json shape_json(const Shape& shape) {
  return shape.has_rank() ? Json(Json::array_t(shape.begin(), shape.end())) : Json();
}

// A leak can have a million likely outputs. Braces would make an array of each key and value first.
Json tensor_json(const Output& tensor) {
  Json::object_t json;
  json.reserve(4);
  json.emplace_back("name", tensor.name());
  json.emplace_back("op", tensor.op().type());
  json.emplace_back("dtype", to_string(tensor.element_dtype()));
  json.emplace_back("shape", shape_json(tensor.element_shape()));
  return Json(std::move(json));
}

Json stored_json(const StoredTensor& stored) {
  Json json = tensor_json(stored.node->operation.output(0));
  json["bytes"] = stored.bytes;
  return json;
}

Json named_tensors_json(const std::map<std::string, Output>& tensors) {
  Json json = Json::object();
  for (const auto& [key, tensor] : tensors) json[key] = tensor_json(tensor);
  return json;
}

Json signatures_json(const std::vector<NamedSignature>& signatures) {
  Json json = Json::object();
  for (const auto& [name, signature, error] : signatures) {
    json[name] = {{"inputs", named_tensors_json(signature.inputs)},
                  {"outputs", named_tensors_json(signature.outputs)}};
    if (error) json[name]["error"] = *error;
  }
  return json;
}

Json size_json(const NamedSize& item) {
  return {{"name", item.name}, {"nodes", item.size.nodes}, {"bytes", item.size.bytes}};
}

Json missing_op_json(const MissingOp& missing) {
  return {{"op", missing.op},
          {"reason", missing.reason},
          {"nodes", missing.nodes.size()},
          {"example", missing.nodes.front().name()}};
}

Json family_json(const Family& family) {
  return {{"first", family.first},
          {"last", family.last},
          {"members", family.members},
          {"unused", family.unused},
          {"nodes", family.size.nodes},
          {"bytes", family.size.bytes},
          {"likely_leak", family.likely_leak()}};
}

Json leak_json(const Leak& leak) {
  const PatternText text = text_of(leak.pattern);
  return {{"pattern", text.word},          {"nodes", leak.size.nodes},
          {"bytes", leak.size.bytes},      {"repeats", leak.repeats},
          {"example", leak.example->name}, {"ops", list_json(leak.ops, size_json)},
          {"cause", text.cause},           {"cure", text.cure}};
}

Json heading_json(const Heading& heading) {
  return {{"model", heading.path},
          {"kind", heading.kind},
          {"nodes", heading.size.nodes},
          {"bytes", heading.size.bytes}};
}

Json node_json(const ExplainedNode& node) {
  return {{"name", node.name}, {"op", node.op}, {"file", node.file}};
}

const char* place_name(ExplainedTensor::Place place) {
  switch (place) {
    case ExplainedTensor::Place::kArena:
      return "arena";
    case ExplainedTensor::Place::kOwnBuffer:
      return "own_buffer";
    case ExplainedTensor::Place::kFeed:
      return "feed";
    case ExplainedTensor::Place::kVariable:
      return "variable";
    case ExplainedTensor::Place::kConstant:
      return "constant";
    case ExplainedTensor::Place::kPacked:
      return "packed";
  }
  throw InternalError("a tensor has an unknown place");
}

const char* sharing_name(ExplainedTensor::Sharing sharing) {
  switch (sharing) {
    case ExplainedTensor::Sharing::kNone:
      return "none";
    case ExplainedTensor::Sharing::kView:
      return "view";
    case ExplainedTensor::Sharing::kInPlace:
      return "in_place";
  }
  throw InternalError("a tensor shares memory in an unknown way");
}

Json planned_tensor_json(const ExplainedTensor& tensor) {
  return {{"name", tensor.name},
          {"dtype", to_string(tensor.dtype)},
          {"shape", shape_json(tensor.shape)},
          {"bytes", tensor.bytes},
          {"place", place_name(tensor.place)},
          {"offset", tensor.offset},
          {"sharing", sharing_name(tensor.sharing)},
          {"shares_with", tensor.shares_with},
          {"first", tensor.first},
          {"last", tensor.last}};
}

Json plan_json(const Explanation& plan);

Json region_json(const ExplainedRegion& region) {
  if (!region.error.empty()) return {{"name", region.name}, {"error", region.error}};
  return {{"name", region.name}, {"plan", plan_json(region.plan)}};
}

Json kernel_json(const ExplainedKernel& kernel) {
  return {{"op", kernel.op},
          {"nodes", list_json(kernel.nodes, node_json)},
          {"inputs", kernel.inputs},
          {"outputs", kernel.outputs},
          {"cost", kernel.cost},
          {"scratch_bytes", kernel.scratch_bytes},
          {"scratch_offset", kernel.scratch_offset},
          {"planned_in_run", kernel.planned_in_run},
          {"recomputes", kernel.recomputes},
          {"lane", kernel.lane},
          {"regions", list_json(kernel.regions, region_json)}};
}

Json packing_json(const ExplainedPacking& packing) {
  return {{"nodes", list_json(packing.nodes, node_json)}, {"tensor", packing.tensor}};
}

Json pass_json(const ExplainedPass& pass) {
  return {{"name", pass.name}, {"program", pass.program}};
}

Json recomputed_tensor_json(const LiveTensor& tensor) {
  return {{"name", tensor.name}, {"bytes", tensor.bytes}};
}

Json replayed_loop_json(const ReplayedLoop& loop) {
  return {{"name", loop.name},
          {"iterations", loop.iterations},
          {"kept", loop.kept},
          {"replayed", loop.replayed}};
}

Json recomputation_json(const Recomputation& recomputed) {
  return {{"kernels", recomputed.kernels},
          {"added_work", recomputed.added_work},
          {"saved_bytes", recomputed.saved_bytes},
          {"tensors", list_json(recomputed.tensors, recomputed_tensor_json)},
          {"loops", list_json(recomputed.loops, replayed_loop_json)}};
}

Json plan_json(const Explanation& plan) {
  return {{"nodes_in_graph", plan.nodes_in_graph},
          {"nodes_needed", plan.nodes_needed},
          {"kernels", list_json(plan.kernels, kernel_json)},
          {"tensors", list_json(plan.tensors, planned_tensor_json)},
          {"results", plan.results},
          {"folded", list_json(plan.folded, node_json)},
          {"merged", list_json(plan.merged, node_json)},
          {"assigned", list_json(plan.assigned, node_json)},
          {"removed", list_json(plan.removed, node_json)},
          {"packed", list_json(plan.packed, packing_json)},
          {"arena_bytes", plan.arena_bytes},
          {"peak_bytes", plan.peak_bytes},
          {"peak_is_exact", plan.peak_is_exact},
          {"recomputed", recomputation_json(plan.recomputed)},
          {"passes", list_json(plan.passes, pass_json)}};
}

}  // namespace

void print_json(std::ostream& out, const BenchReport& report) {
  print_line(out, {{"median_us", report.median_us},
                   {"min_us", report.min_us},
                   {"p90_us", report.p90_us},
                   {"steps", report.steps},
                   {"first_run_us", report.first_run_us},
                   {"load_us", report.load_us},
                   {"peak_bytes", report.peak_bytes},
                   {"peak_is_exact", report.peak_is_exact},
                   {"session_bytes", report.session_bytes},
                   {"recomputed", recomputation_json(report.recomputed)}});
}

void print_json(std::ostream& out, const Explanation& explanation) {
  print_line(out, plan_json(explanation));
}

void print_json(std::ostream& out, const Summary& summary) {
  Json json = heading_json(summary.heading);
  // An object that grows copies its members, and some of these are long lists.
  constexpr std::size_t kRoomForKeys = 32;
  json.get_ref<Json::object_t&>().reserve(kRoomForKeys);
  json["checkpoint"] = summary.checkpoint ? Json(*summary.checkpoint) : Json();
  json["inputs"] = list_json(summary.endpoints.inputs, tensor_json);
  json["unused_inputs"] = list_json(summary.endpoints.unused_inputs, tensor_json);
  json["outputs"] = list_json(summary.endpoints.outputs, tensor_json);
  json["signatures"] = signatures_json(summary.signatures);
  json["variables"] = list_json(summary.variables, stored_json);
  json["largest_constants"] = list_json(summary.largest_constants, stored_json);
  json["ops"] = list_json(summary.ops, size_json);
  json["unsupported"] = list_json(summary.missing_ops, missing_op_json);
  json["leaks"] = list_json(summary.leaks, leak_json);
  json["families"] = list_json(summary.families, family_json);
  json["copies"] = summary.copies;
  json["savers"] = list_json(summary.savers, size_json);
  print_line(out, json);
}

void print_json(std::ostream& out, const Comparison& comparison) {
  print_line(out, {{"before", heading_json(comparison.before)},
                   {"after", heading_json(comparison.after)},
                   {"names", list_json(comparison.names, size_json)},
                   {"ops", list_json(comparison.ops, size_json)}});
}

}  // namespace kiln::cli
