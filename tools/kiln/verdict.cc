#include "verdict.h"

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <algorithm>

namespace kiln::cli {
namespace {

// What one piece holds.
struct Contents {
  Id variable = kNoId;  // The first of its own.
  bool has_placeholder = false;
  bool has_source = false;
  bool has_frozen_weight = false;
  bool computes = false;  // More than reading and writing its sources.
  bool assigns = false;   // To a variable that is not its own.
  bool differentiates = false;
  bool summarizes = false;
  int layers = 0;
  int data_constants = 0;
  std::int64_t data_bytes = 0;
};

bool is_layer(std::string_view op) {
  return op.find("MatMul") != std::string_view::npos || op.find("Conv") != std::string_view::npos;
}

// A backward pass starts by filling the shape of the loss, a scalar, with ones.
bool is_of_backward_pass(const Node& node) {
  const auto has = [&](std::string_view part) {
    return node.op.find(part) != std::string_view::npos;
  };
  return has("Grad") || has("Backprop") || has("Apply") ||
         (node.op == "Fill" && node.inputs.size() == 2 && node.runnable &&
          node.operation.output(0).shape().rank() == 0);
}

Contents contents_of(const Structure& graph, const Piece& piece) {
  Contents contents;
  for (const Id id : piece.nodes) {
    const Vertex& vertex = graph[id];
    const std::string_view op = vertex.node->op;
    if (vertex.role == Role::kVariable && contents.variable == kNoId) contents.variable = id;
    contents.has_placeholder |= vertex.role == Role::kPlaceholder;
    contents.has_source |= vertex.role == Role::kVariable || vertex.role == Role::kPlaceholder ||
                           vertex.role == Role::kOtherSource;
    contents.has_frozen_weight |= vertex.role == Role::kFrozenWeight;
    if (vertex.role == Role::kData) {
      ++contents.data_constants;
      contents.data_bytes += vertex.node->bytes;
    }
    if (vertex.role != Role::kOp) continue;
    const bool writes = vertex.assigns() || op.starts_with("Scatter") ||
                        op.starts_with("ResourceScatter") || op.ends_with("SliceAssign");
    const bool only_reads = op == "Identity" || op == "ReadVariableOp" ||
                            op.find("Initialized") != std::string_view::npos;
    contents.assigns |= writes && !graph.inputs(id).empty() &&
                        graph.inputs(id)[0] < piece.nodes.front() &&
                        graph[graph.inputs(id)[0]].needs_weights;
    contents.computes |= !writes && !only_reads && !vertex.is_fixed();
    contents.differentiates |= is_of_backward_pass(*vertex.node);
    contents.summarizes |= vertex.summarizes();
    contents.layers += is_layer(op) && vertex.needs_weights ? 1 : 0;
  }
  return contents;
}

// How many different sets of values the pieces have for their constants of one role.
std::int64_t count_variants(const Structure& graph, const Series& series, Role role) {
  absl::flat_hash_set<std::size_t> variants;
  for (const Piece& piece : series.pieces) {
    std::size_t sum = 0;  // An import may change the nodes' order.
    for (const Id id : piece.nodes) sum += graph[id].role == role ? graph[id].value : 0;
    variants.insert(sum);
  }
  return std::ssize(variants);
}

bool has_inner_axis(const Node& node, std::int64_t size) {
  return std::ranges::any_of(node.operation.outputs(), [&](const Output& output) {
    const Shape shape = output.shape();
    return shape.rank() > 1 && std::find(shape.begin() + 1, shape.end(), size) != shape.end();
  });
}

// Whether the node is `batch[i]`, on a tensor that is not known to have `rows` of them.
bool takes_a_row(const Node& node, std::int64_t rows) {
  if (node.op != "StridedSlice" || !node.runnable) return false;
  const std::vector<Output> inputs = node.operation.inputs();
  const Shape shape = inputs[0].shape();
  return shape.rank() > 1 && shape[0] != rows && inputs[1].shape() == Shape({1});
}

// The anchors that are computed from an input, and the tensors shortly before them.
std::vector<Id> inputs_nearby(const Structure& graph, const std::vector<Id>& anchors) {
  constexpr std::size_t kNearby = 16;
  std::vector<Id> nearby;
  const auto add = [&](std::span<const Id> ids) {
    for (const Id id : ids) {
      if (graph[id].needs_input && nearby.size() < kNearby) nearby.push_back(id);
    }
  };
  add(anchors);
  for (std::size_t i = 0; i < nearby.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    add(graph.inputs(nearby[i]));
  }
  return nearby;
}

// A metric for each class, or an output for each step: one piece for each index of an axis.
bool covers_an_axis(const Structure& graph, const Series& series) {
  const std::int64_t repeats = std::ssize(series.pieces);
  const std::vector<Id> nearby = inputs_nearby(graph, series.anchors);
  if (nearby.empty() || count_variants(graph, series, Role::kIndex) != repeats ||
      count_variants(graph, series, Role::kData) != 1) {
    return false;
  }
  // Tags such as "recall_0" to "recall_9" show an axis whose size the graph does not know.
  const auto form_of = [&](const Piece& piece) { return graph[piece.sink].form; };
  if (graph[series.pieces[0].sink].summarizes() &&
      form_of(series.pieces[0]) != form_of(series.pieces[1]))
    return true;
  const std::vector<Id>& own = series.pieces[1].nodes;
  const auto has_axis = [&](Id id) { return has_inner_axis(*graph[id].node, repeats); };
  return std::ranges::none_of(own, [&](Id id) { return takes_a_row(*graph[id].node, repeats); }) &&
         (std::ranges::any_of(nearby, has_axis) || std::ranges::any_of(own, has_axis));
}

// Data sets for training, validation and tests are three constants too, but not of one size.
bool is_heavy(const Structure& graph, const Series& series, const Contents& contents) {
  return std::ssize(series.pieces) >= kFewRepeats &&
         contents.data_bytes * std::ssize(series.pieces) >= kMiB &&
         std::ranges::all_of(series.pieces, [&](const Piece& piece) {
           return 100 * std::abs(contents_of(graph, piece).data_bytes - contents.data_bytes) <
                  contents.data_bytes;
         });
}

// An ensemble is built whole, and then initialized. A leak runs each copy before it builds the
// next.
bool ran_between_copies(const Structure& graph, const Housekeeping& housekeeping,
                        const Series& series) {
  std::size_t runs = 0;
  for (std::size_t i = 1; i < series.pieces.size(); ++i) {
    const auto is_readied_in_time = [&](Id id) {
      const Id at = housekeeping.readied_at(id);
      return graph[id].role == Role::kVariable && at != kNoId &&
             at < series.pieces[i].nodes.front();
    };
    runs += std::ranges::any_of(series.pieces[i - 1].nodes, is_readied_in_time) ? 1 : 0;
  }
  return 2 * runs >= series.pieces.size();
}

Pattern pattern_of_ops(const Contents& contents) {
  if (contents.differentiates) return Pattern::kGradient;
  if (contents.layers > 1) return contents.has_frozen_weight ? Pattern::kImport : Pattern::kModel;
  if (contents.assigns) return Pattern::kAssign;
  if (contents.summarizes) return Pattern::kSummary;
  return contents.data_constants > 0 ? Pattern::kConstant : Pattern::kExpression;
}

}  // namespace

std::optional<Verdict> judge_copies(const Structure& graph, const Housekeeping& housekeeping,
                                    const Series& series) {
  const Piece& sample = series.pieces[1];
  const Contents contents = contents_of(graph, sample);
  // A placeholder or a variable that nothing uses may be an argument that a function never needed.
  if (!contents.has_source || sample.nodes.size() == 1) return std::nullopt;
  const std::int64_t repeats = std::ssize(series.pieces);
  const bool is_whole_model =
      contents.has_placeholder && contents.computes &&
      std::ranges::none_of(series.anchors, [&](Id id) { return graph[id].needs_weights; });

  if (contents.variable == kNoId) {
    const bool has_weights = contents.has_frozen_weight || contents.data_constants > 1;
    const bool is_import =
        is_whole_model && has_weights && count_variants(graph, series, Role::kData) == 1;
    if (repeats < (is_import ? kFewRepeats : kManyRepeats)) return std::nullopt;
    return is_import ? Verdict{Pattern::kImport} : Verdict{pattern_of_ops(contents), true};
  }
  // The variables of an imported GraphDef are in no collection, so no initializer or saver has
  // them.
  const bool is_forgotten = housekeeping.readied_at(contents.variable) == kNoId &&
                            contents.computes && (is_whole_model || series.anchors.empty());
  if (!is_forgotten && !ran_between_copies(graph, housekeeping, series)) return std::nullopt;
  const bool is_model = is_whole_model || (series.anchors.empty() &&
                                           (contents.layers > 0 || contents.differentiates));
  if (repeats < (is_model ? kFewRepeats : kManyRepeats)) return std::nullopt;
  if (!is_model) return Verdict{pattern_of_ops(contents)};
  // A .meta brings its saver along, while a new Saver takes the earlier copies' variables too.
  const Id saver = housekeeping.own_saver_of(contents.variable);
  const bool is_import = is_forgotten || (saver != kNoId && saver < series.pieces[2].nodes.front());
  return Verdict{is_import ? Pattern::kImport : Pattern::kModel};
}

std::optional<Verdict> judge_expressions(const Structure& graph, const Series& series) {
  const Piece& sample = series.pieces[1];
  const Contents contents = contents_of(graph, sample);
  const bool heavy = is_heavy(graph, series, contents);
  if (std::ssize(series.pieces) < kManyRepeats && !heavy) return std::nullopt;
  if (covers_an_axis(graph, series)) return std::nullopt;
  const bool is_lone = sample.nodes.size() == 1 && series.anchors.empty();
  // This is what an initializer of no variables looks like.
  const bool is_empty_group = is_lone && graph[sample.sink].node->op == "NoOp";
  return Verdict{.pattern = is_empty_group ? Pattern::kInitializer : pattern_of_ops(contents),
                 .needs_company = !heavy,
                 .is_litter = is_lone && !is_empty_group && contents.data_constants == 0};
}

std::optional<Verdict> judge_unrollings(const Structure& graph, const Series& series) {
  // Buckets of a few lengths are fed; these have their data built in.
  const auto applies_weights_to_constants = [&](const Piece& piece) {
    const Contents contents = contents_of(graph, piece);
    return contents.layers > 0 && !contents.has_source && !graph[piece.sink].needs_input;
  };
  if (std::ssize(series.pieces) < kManyRepeats ||
      !std::ranges::all_of(series.pieces, applies_weights_to_constants)) {
    return std::nullopt;
  }
  return Verdict{Pattern::kModel, true};
}

}  // namespace kiln::cli
