// Einsum, and tensordot, which is built on it.
//
// Einsum has no kernel: the planner expands it. The labels of "bij,bkj->bki" have these roles:
//
//   batch    b   in both inputs and in the result
//   depth    j   in both inputs but not in the result, so it is summed over
//   rows     i   only in the first input
//   columns  k   only in the second
//
// The inputs are transposed and reshaped to [batch, rows, depth] and [batch, depth, columns], one
// BatchMatMulV2 multiplies them, and its result, here "bik", is transposed to "bki". Before that, a
// label that repeats in one input becomes a diagonal, and one that appears nowhere else is summed.
#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/ops/array.h"
#include "kiln/ops/linalg.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// A character for each dimension. An ellipsis is one kEllipsis until its rank n is known. Then its
// dimensions get the characters with the codes n, ..., 2, 1, which line up from the right as
// broadcasting does.
using Labels = std::string;
constexpr char kEllipsis = '.';
constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

bool has(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char label) { return has(kLetters, label); }

// Those of `labels` that are, or are not, among `others`; each once.
Labels filter(const Labels& labels, std::string_view others, bool among) {
  Labels kept;
  for (const char label : labels) {
    if (has(others, label) == among && !has(kept, label)) kept += label;
  }
  return kept;
}
Labels common(const Labels& labels, std::string_view others) {
  return filter(labels, others, true);
}
Labels without(const Labels& labels, std::string_view others) {
  return filter(labels, others, false);
}

Labels replace_ellipsis(Labels labels, std::string_view replacement) {
  const std::size_t at = labels.find(kEllipsis);
  return at == Labels::npos ? labels : labels.replace(at, 1, replacement);
}

Labels parse_labels(std::string_view text) {
  Labels labels;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("...") && !has(labels, kEllipsis)) {
      labels += kEllipsis;
      i += 2;
    } else if (text[i] != ' ') {
      require(is_letter(text[i]), "the subscripts '", printable(text),
              "' may hold only letters and one '...'");
      labels += text[i];
    }
    require(labels.size() <= kMaxRank + 1, "subscripts may name at most ", kMaxRank, " dimensions");
  }
  return labels;
}

struct Equation {
  std::vector<Labels> inputs;
  Labels output;

  static Equation parse(std::string_view text, std::size_t input_count) {
    Equation equation;
    const std::size_t arrow = text.find("->");
    const std::string_view left = text.substr(0, arrow);
    const auto given = static_cast<std::size_t>(std::ranges::count(left, ',')) + 1;
    require(given == input_count, "the equation '", printable(text), "' has ", given,
            " inputs, but the op has ", input_count);
    Labels all;
    for (std::size_t begin = 0; begin <= left.size();) {
      const std::size_t end = std::min(left.find(',', begin), left.size());
      all += equation.inputs.emplace_back(parse_labels(left.substr(begin, end - begin)));
      begin = end + 1;
    }
    if (arrow != std::string_view::npos) {
      equation.output = parse_labels(text.substr(arrow + 2));
    } else {
      for (const char label : without(all, "")) {
        if (label == kEllipsis || std::ranges::count(all, label) == 1) equation.output += label;
      }
      std::ranges::sort(equation.output);  // The ellipsis sorts before the letters.
    }
    const Labels unknown = without(equation.output, all + kEllipsis);
    require(unknown.empty(), "the result's subscripts '", unknown, "' are in no input");
    return equation;
  }

  std::string to_string() const {
    std::string text;
    for (const Labels& labels : inputs) text += replace_ellipsis(labels, "...") + ",";
    text.pop_back();
    return text + "->" + replace_ellipsis(output, "...");
  }
};

Labels ellipsis_labels(int rank) {
  Labels labels;
  for (int label = rank; label > 0; --label) labels += static_cast<char>(label);
  return labels;
}

// An equation with its ellipses spelt out, and the size of each label.
struct Resolved {
  Equation equation;
  std::map<char, std::int64_t> sizes;
  bool has_rank = true;

  Resolved(const Attrs& attrs, const std::vector<Shape>& shapes)
      : equation(Equation::parse(attrs.get_string("equation"), shapes.size())) {
    require(shapes.size() <= 2, "Einsum takes one or two inputs, but has ", shapes.size());
    Shape broadcast;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      broadcast = broadcast_shapes(broadcast, resolve(equation.inputs[i], shapes[i]));
    }
    const bool keeps_ellipsis = has(equation.output, kEllipsis);
    require(keeps_ellipsis || broadcast.rank() <= 0,
            "the result's subscripts need a '...' for the dimensions ", broadcast);
    has_rank = broadcast.has_rank() || !keeps_ellipsis;
    for (int label = 1; label <= broadcast.rank(); ++label) {
      sizes[static_cast<char>(label)] = broadcast[-label];
    }
    equation.output = replace_ellipsis(equation.output, ellipsis_labels(broadcast.rank()));
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes.at(label));
    return shape;
  }

 private:
  // Notes the sizes of an input's letters, and returns the dimensions of its ellipsis.
  Shape resolve(Labels& labels, const Shape& given) {
    const bool ellipsis = has(labels, kEllipsis);
    const int letters = static_cast<int>(labels.size()) - (ellipsis ? 1 : 0);
    const std::string what =
        cat("the input with subscripts '", replace_ellipsis(labels, "..."), "'");
    const Shape shape = ellipsis ? given : with_rank(given, letters, what);
    require_min_rank(shape, letters, what);
    labels = replace_ellipsis(labels, ellipsis_labels(shape.rank() - letters));
    Shape rest = shape.has_rank() ? Shape() : Shape::unknown();
    for (int axis = 0; axis < std::ssize(labels); ++axis) {
      if (is_letter(labels[axis])) {
        std::int64_t& size = sizes.try_emplace(labels[axis], kAny).first->second;
        size = merge_dims(size, shape[axis], cat("the dimensions '", labels.substr(axis, 1), "'"));
      } else {
        rest.push_back(shape[axis]);
      }
    }
    return rest;
  }
};

Resolved resolve_inputs(const OpContext& context) {
  std::vector<Shape> shapes = {context.shape(0)};
  for (int i = 1; i < context.input_count(); ++i) shapes.push_back(context.shape(i));
  return {context.attrs(), shapes};
}

void infer_einsum(InferContext& context) {
  const Resolved resolved = resolve_inputs(context);
  context.add_output(context.dtype(0), resolved.has_rank
                                           ? resolved.shape_of(resolved.equation.output)
                                           : Shape::unknown());
}

// One term for each combination of the labels' values.
double einsum_cost(const SizedContext& context) {
  double terms = 1;
  for (const auto& [label, size] : resolve_inputs(context).sizes) terms *= known_elements({size});
  return context.input_count() == 2 ? kMultiplyAddCost * terms : terms;
}

// A tensor of the plan whose dimensions have labels.
class Labelled {
 public:
  Labelled(Rewriter& rewriter, const Resolved& resolved, Value* value, Labels labels)
      : rewriter_(rewriter), resolved_(resolved), value_(value), labels_(std::move(labels)) {}

  Value* value() const { return value_; }
  const Labels& labels() const { return labels_; }

  // Drops dimensions of 1 that broadcast, so that the other operand alone has them.
  void drop_broadcast() {
    Labels kept;
    for (int axis = 0; axis < std::ssize(labels_); ++axis) {
      if (value_->shape()[axis] == resolved_.sizes.at(labels_[axis])) kept += labels_[axis];
    }
    reshape(kept);
  }

  // Keeps one dimension for each label: "ii" becomes "i".
  void take_diagonals() {
    for (const char label : without(labels_, "")) {
      while (std::ranges::count(labels_, label) > 1) {
        Labels order = labels_;
        std::ranges::stable_partition(order, [label](char other) { return other != label; });
        transpose(order);
        value_ = rewriter_.add("MatrixDiagPart", {value_});
        labels_.pop_back();
      }
    }
  }

  void sum_all_but(const Labels& kept) {
    std::vector<std::int64_t> axes;
    for (int axis = 0; axis < std::ssize(labels_); ++axis) {
      if (!has(kept, labels_[axis])) axes.push_back(axis);
    }
    if (!axes.empty()) value_ = rewriter_.add("Sum", {value_, rewriter_.ints(axes)});
    labels_ = common(labels_, kept);
  }

  // Reshapes to [batch, rows, columns]. If the tensor already lies as [batch, columns, rows], it
  // stays so to save a copy, and the result is true.
  bool make_matrices(const Labels& batch, const Labels& rows, const Labels& columns) {
    const bool transposed = labels_ != batch + rows + columns && labels_ == batch + columns + rows;
    if (!transposed) transpose(batch + rows + columns);
    const auto size = [&](const Labels& labels) {
      return rewriter_.product(resolved_.shape_of(labels));
    };
    reshape_to({size(batch), size(transposed ? columns : rows), size(transposed ? rows : columns)});
    // The product will take the adjoint, which conjugates once more.
    if (transposed && is_complex(value_->dtype())) value_ = rewriter_.add("Conj", {value_});
    return transposed;
  }

  // Puts the dimensions in the order of `output`. A label that repeats there becomes a diagonal.
  void arrange(const Labels& output) {
    for (const char label : without(output, "")) {
      while (std::ranges::count(labels_, label) < std::ranges::count(output, label)) {
        Labels order = labels_;
        std::swap(order[order.find(label)], order.back());
        transpose(order);
        value_ = rewriter_.add("MatrixDiag", {value_});
        labels_ += label;
      }
    }
    transpose(output);
  }

  void reshape(const Labels& labels) {
    reshape_to(resolved_.shape_of(labels));
    labels_ = labels;
  }

 private:
  void reshape_to(const Shape& shape) {
    if (shape == value_->shape()) return;
    value_ = rewriter_.add("Reshape", {value_, rewriter_.sizes(shape.dims())});
  }

  void transpose(const Labels& order) {
    if (order == labels_) return;
    std::vector<std::int64_t> axes;
    for (const char label : order) {
      const std::size_t axis = labels_.find(label);
      labels_[axis] = '\0';  // So that a repeated label finds its next dimension.
      axes.push_back(static_cast<std::int64_t>(axis));
    }
    value_ = rewriter_.add("Transpose", {value_, rewriter_.ints(axes)});
    labels_ = order;
  }

  Rewriter& rewriter_;
  const Resolved& resolved_;
  Value* value_;
  Labels labels_;
};

void expand_einsum(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  std::vector<Shape> shapes;
  for (const Value* input : instr.inputs) shapes.push_back(input->shape());
  const Resolved resolved(*instr.attrs, shapes);
  const Labels& output = resolved.equation.output;
  const auto operand = [&](int index) {
    Labelled x(rewriter, resolved, instr.inputs[index], resolved.equation.inputs[index]);
    x.drop_broadcast();
    x.take_diagonals();
    x.sum_all_but(shapes.size() == 1 ? output : output + resolved.equation.inputs[1 - index]);
    return x;
  };
  const auto finish = [&](Labelled result) {
    result.arrange(output);
    rewriter.replace(instr.outputs[0], result.value());
  };
  Labelled a = operand(0);
  if (shapes.size() == 1) return finish(a);
  Labelled b = operand(1);
  const Labels shared = common(a.labels(), b.labels());
  const Labels batch = common(shared, output);
  const Labels depth = without(shared, output);
  const Labels rows = without(a.labels(), shared);
  const Labels columns = without(b.labels(), shared);
  const Attrs attrs = {{"adj_x", a.make_matrices(batch, rows, depth)},
                       {"adj_y", b.make_matrices(batch, depth, columns)}};
  Labelled product(rewriter, resolved, rewriter.add("BatchMatMulV2", {a.value(), b.value()}, attrs),
                   "");
  product.reshape(batch + rows + columns);
  finish(product);
}

Output add_einsum(const Equation& equation, const OperandList& inputs) {
  return add_tensor("Einsum", inputs, {{"equation", equation.to_string()}});
}

// An input's gradient is the Einsum of the result's gradient and the other input.
Output einsum_input_gradient(GradientContext& context, const Equation& equation, int index) {
  const Labels& own = equation.inputs[index];
  // With the ellipsis in front, what was broadcast can be summed as for an elementwise op.
  const bool broadcasts = has(equation.output, kEllipsis);
  const Labels fronted = (broadcasts ? "." : "") + replace_ellipsis(own, "");
  const bool moved = broadcasts && has(own, kEllipsis) && own != fronted;
  const Output x =
      moved ? add_einsum({{own}, fronted}, {context.input(index)}) : context.input(index);

  Equation backward = {{equation.output}, fronted};
  OperandList inputs = {context.grad()};
  if (context.input_count() == 2) {
    backward.inputs.push_back(equation.inputs[1 - index]);
    inputs.push_back(conjugate(context.input(1 - index)));
  }
  // A label that only this input has was summed over, so the gradient is repeated along it.
  const Labels available = backward.inputs.front() + backward.inputs.back();
  const bool summed_alone = !without(fronted, available).empty();
  if (summed_alone) backward.output = common(fronted, available);
  Output gradient = add_einsum(backward, inputs);
  if (summed_alone) {
    gradient = add_einsum({{backward.output, fronted}, fronted}, {gradient, ops::ones_like(x)});
  }
  if (broadcasts) gradient = unbroadcast(gradient, x);
  return moved ? add_einsum({{fronted}, own}, {gradient}) : gradient;
}

void einsum_gradient(GradientContext& context) {
  const Equation equation =
      Equation::parse(context.attrs().get_string("equation"), context.input_count());
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.needs(i)) context.set(i, einsum_input_gradient(context, equation, i));
  }
}

}  // namespace

void register_einsum_ops(OpRegistry& registry) {
  registry.add({.name = "Einsum",
                .inputs = {input_list("T", "N", kSigned | kComplexes)},
                .attrs = {"equation"},
                .infer = infer_einsum,
                .cost = einsum_cost,
                .gradient = einsum_gradient,
                .rewrites = {.expand = expand_einsum}});
}

namespace ops {

Output einsum(std::string_view equation, const OperandList& inputs, const OpOptions& options,
              Location where) {
  const Composite composite("einsum", inputs, options.name, where);
  const Equation whole = Equation::parse(equation, inputs.size());
  if (inputs.size() <= 2) return composite.result(add_einsum(whole, inputs));
  // The op takes two inputs at most, so more are multiplied from left to right. Each product keeps
  // the labels that a later input or the result needs.
  Operand product = inputs[0];
  Labels labels = whole.inputs[0];
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    Labels later = whole.output;
    for (std::size_t j = i + 1; j < inputs.size(); ++j) later += whole.inputs[j];
    const Labels kept = i + 1 < inputs.size() ? common(labels + whole.inputs[i], later) : later;
    product = add_einsum({{labels, whole.inputs[i]}, kept}, {product, inputs[i]});
    labels = kept;
  }
  return composite.result(composite.tensor(product));
}

Output tensordot(const Operand& a, const Operand& b, const std::vector<std::int64_t>& a_axes,
                 const std::vector<std::int64_t>& b_axes, const OpOptions& options,
                 Location where) {
  const Composite composite("Tensordot", {a, b}, options.name, where);
  const int a_rank = shape_of(a).rank();
  const int b_rank = shape_of(b).rank();
  require(a_rank >= 0 && b_rank >= 0, "tensordot needs operands of known rank");
  require(a_axes.size() == b_axes.size(), "tensordot needs as many axes of each operand, but has ",
          a_axes, " and ", b_axes);
  const Labels left(kLetters.substr(0, a_rank));
  Labels right(kLetters.substr(a_rank, b_rank));
  for (std::size_t i = 0; i < a_axes.size(); ++i) {
    const char label = left[normalize_axis(a_axes[i], a_rank)];
    char& partner = right[normalize_axis(b_axes[i], b_rank)];
    require(!has(right, label) && !has(left, partner), "tensordot's axes must not repeat, but are ",
            a_axes, " and ", b_axes);
    partner = label;
  }
  if (a_axes.size() == 1 && a_rank >= 2 && b_rank == 2 && right.front() == left.back()) {
    return composite.result(matmul(a, b));
  }
  return composite.result(
      add_einsum({{left, right}, without(left, right) + without(right, left)}, {a, b}));
}

Output tensordot(const Operand& a, const Operand& b, int axes, const OpOptions& options,
                 Location where) {
  const Composite composite("Tensordot", {a, b}, where);
  require(axes >= 0 && axes <= kMaxRank, "tensordot cannot sum over ", axes, " axes");
  std::vector<std::int64_t> a_axes;
  std::vector<std::int64_t> b_axes;
  for (int i = 0; i < axes; ++i) {
    a_axes.push_back(i - axes);
    b_axes.push_back(i);
  }
  return tensordot(a, b, a_axes, b_axes, options, where);
}

}  // namespace ops
}  // namespace kiln
