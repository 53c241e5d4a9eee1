// Ops that move blocks of pixels into the channels or the batch, and back.
//
// With blocks of 2 x 2, SpaceToDepth makes an image [1, 4, 6, 3] into [1, 2, 3, 12], and
// SpaceToBatch makes it into [4, 2, 3, 3], with one image for each position within a block. All of
// these ops are strided copies.
#include <algorithm>
#include <array>
#include <utility>

#include "kiln/ops/array.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/margin.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/data_format.h"

namespace kiln {
namespace {

// The most dimensions whose block size is above 1, as in TensorFlow. Each may triple the number of
// copies; see cut_at_blocks().
constexpr int kMaxBlockedDims = 4;

std::int64_t block_size_attr(const Attrs& attrs) {
  const std::int64_t size = attrs.get_int("block_size");
  require(size >= 2, "block_size must be at least 2, but is ", size);
  return size;
}

std::int64_t divide_exactly(std::int64_t size, std::int64_t divisor, std::string_view what) {
  require(size == kAny || size % divisor == 0, what, ", ", size, ", must be divisible by ",
          divisor);
  return size == kAny ? kAny : size / divisor;
}

template <bool kToDepth>
void infer_depth(InferContext& context) {
  const std::int64_t block = block_size_attr(context.attrs());
  const std::int64_t area = multiply_dims(block, block);
  const auto format = data_format_of(context.attrs());
  const Shape in = to_nhwc(with_rank(context.shape(0), 4, "the input"), format, "the input");
  const Shape out =
      kToDepth ? Shape({in[0], divide_exactly(in[1], block, "the height"),
                        divide_exactly(in[2], block, "the width"), multiply_dims(in[3], area)})
               : Shape({in[0], multiply_dims(in[1], block), multiply_dims(in[2], block),
                        divide_exactly(in[3], area, "the depth")});
  context.add_output(context.dtype(0), from_nhwc(out, format));
}

// Both directions are a transposition of six axes. With (y, x) the position within a block:
//   NHWC:  space [n, h, y, w, x, c]  depth [n, h, w, y, x, c]
//   NCHW:  space [n, c, h, y, w, x]  depth [n, y, x, c, h, w]
template <bool kToDepth>
Kernel prepare_depth(PrepareContext& context) {
  using Six = std::array<std::int64_t, 6>;
  const std::int64_t b = block_size_attr(context.attrs());
  const auto format = data_format_of(context.attrs());
  const Shape deep =
      to_nhwc(kToDepth ? context.output_shape(0) : context.shape(0), format, "the input");
  const auto [n, h, w, c] = std::array{deep[0], deep[1], deep[2], deep[3] / (b * b)};
  const bool nhwc = format == ops::DataFormat::kNHWC;
  Grid source(kToDepth ? (nhwc ? Six{n, h, b, w, b, c} : Six{n, c, h, b, w, b})
                       : (nhwc ? Six{n, h, w, b, b, c} : Six{n, b, b, c, h, w}));
  const Six nchw_order = kToDepth ? Six{0, 3, 5, 1, 2, 4} : Six{0, 3, 4, 1, 5, 2};
  return CopyList(context)
      .extract(0, source.permute(nhwc ? Six{0, 1, 3, 2, 4, 5} : nchw_order))
      .kernel();
}

// The block sizes of a batch op. The ND ops take them as an input. SpaceToBatch and BatchToSpace
// have one attribute, for both the height and the width.
struct BatchBlocks {
  std::vector<std::int64_t> sizes;  // kAny where unknown.
  int margins_input;
  bool has_count = true;  // Whether the number of blocked dimensions is known.

  explicit BatchBlocks(const OpContext& context) : margins_input(context.input_count() - 1) {
    const Shape margins = with_rank(context.shape(margins_input), 2, "the paddings or crops");
    std::int64_t count = 2;
    if (margins_input == 1) {
      with_rank(context.shape(0), 4, "the input");
      sizes.assign(2, block_size_attr(context.attrs()));
    } else {
      count = merge_dims(vector_length(context, 1, "block_shape"), margins[0],
                         "the lengths of block_shape and of the paddings or crops");
      has_count = count != kAny;
      if (has_count) read_sizes(context, shape_of_rank(count).rank());
    }
    merge_shapes(margins, {count, 2}, "the shape of the paddings or crops and the expected one");
    require_min_rank(context.shape(0), static_cast<int>(sizes.size()) + 1, "the input");
  }

  int count() const { return static_cast<int>(sizes.size()); }
  std::int64_t volume() const {
    std::int64_t product = 1;
    for (const std::int64_t size : sizes) product = multiply_dims(product, size);
    return product;
  }

 private:
  void read_sizes(const OpContext& context, int count) {
    if (context.value(1) == nullptr) {
      sizes.assign(count, kAny);
      return;
    }
    sizes = planned_ints(context, 1);
    for (const std::int64_t size : sizes) {
      require(size >= 1, "the sizes in block_shape must be positive, but are ", sizes);
    }
    require(count - std::ranges::count(sizes, 1) <= kMaxBlockedDims, "at most ", kMaxBlockedDims,
            " sizes in block_shape may be above 1, but they are ", sizes);
  }
};

template <bool kToBatch>
void infer_batch(InferContext& context) {
  const BatchBlocks blocks(context);
  Shape shape =
      blocks.margins_input == 1 ? with_rank(context.shape(0), 4, "the input") : context.shape(0);
  if (!shape.has_rank() || !blocks.has_count) {
    context.add_output(context.dtype(0), shape.has_rank() ? Shape::of_rank(shape.rank()) : shape);
    return;
  }
  const std::int64_t volume = blocks.volume();
  shape.set(0, kToBatch || volume == kAny ? multiply_dims(shape[0], volume)
                                          : divide_exactly(shape[0], volume, "the batch size"));
  for (int i = 0; i < blocks.count(); ++i) {
    const std::int64_t block = blocks.sizes[i];
    if (block == kAny || context.value(blocks.margins_input) == nullptr) {
      shape.set(i + 1, kAny);
      continue;
    }
    const Margin margin = margin_of(context, blocks.margins_input, i);
    shape.set(i + 1, kToBatch ? divide_exactly(margin.around(shape[i + 1]), block, "a padded size")
                              : margin.within(multiply_dims(shape[i + 1], block)));
  }
  context.add_output(context.dtype(0), shape);
}

// The same elements in the two layouts.
struct BlockPiece {
  Grid space;
  Grid batch;
};

// Cuts each piece along blocked dimension `i` into the end of a first block, whole blocks, and the
// start of a last block. Dimensions before `i` already have two axes each, in both grids.
std::vector<BlockPiece> cut_at_blocks(const std::vector<BlockPiece>& pieces, int i,
                                      std::int64_t block, std::int64_t before) {
  const int axis = 1 + (2 * i);
  std::vector<BlockPiece> result;
  for (const BlockPiece& piece : pieces) {
    const std::int64_t size = piece.space.size(axis);
    for (std::int64_t start = 0; start < size;) {
      const std::int64_t position = (before + start) % block;
      const std::int64_t length = std::min(block - position, size - start);
      const std::int64_t count = length == block ? (size - start) / block : 1;
      BlockPiece& part = result.emplace_back(piece);
      part.space.narrow(axis, start, count * length).split(axis, count, length);
      part.batch.narrow(axis, (before + start) / block, count).narrow(axis + 1, position, length);
      start += count * length;
    }
  }
  return result;
}

// The batched tensor is [positions..., batch, blocks..., rest]. This gives its axes the order of
// the other one: [batch, block 0, position 0, block 1, position 1, ..., rest].
Grid interleaved(const Shape& batched, const BatchBlocks& blocks) {
  const int count = blocks.count();
  std::vector<std::int64_t> sizes = blocks.sizes;
  sizes.push_back(batched[0] / blocks.volume());
  sizes.insert(sizes.end(), batched.begin() + 1, batched.end());
  std::vector<std::int64_t> order = {count};
  for (int i = 0; i < count; ++i) order.insert(order.end(), {count + 1 + i, i});
  while (order.size() < sizes.size()) order.push_back(std::ssize(order));
  return Grid(sizes).permute(order);
}

template <bool kToBatch>
Kernel prepare_batch(PrepareContext& context) {
  const BatchBlocks blocks(context);
  const Shape& space = kToBatch ? context.shape(0) : context.output_shape(0);
  const Shape& batched = kToBatch ? context.output_shape(0) : context.shape(0);
  CopyList copies(context);
  if (kToBatch && space.num_elements() != batched.num_elements()) {
    copies.fill(CopyList::kZero, Grid(batched));
  }
  if (space.num_elements() == 0) return copies.kernel();
  std::vector<BlockPiece> pieces = {{.space = Grid(space), .batch = interleaved(batched, blocks)}};
  for (int i = 0; i < blocks.count(); ++i) {
    pieces = cut_at_blocks(pieces, i, blocks.sizes[i],
                           margin_of(context, blocks.margins_input, i).before);
  }
  for (const BlockPiece& piece : pieces) {
    copies.copy(0, kToBatch ? piece.space : piece.batch, kToBatch ? piece.batch : piece.space);
  }
  return copies.kernel();
}

// The gradient of each op is its inverse.
void inverse_gradient(GradientContext& context) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kInverses = {
      {{"SpaceToDepth", "DepthToSpace"},
       {"SpaceToBatchND", "BatchToSpaceND"},
       {"SpaceToBatch", "BatchToSpace"}}};
  OperandList inputs = {context.grad()};
  for (int i = 1; i < context.input_count(); ++i) inputs.push_back(context.input(i));
  Attrs attrs;
  for (const char* name : {"block_size", "data_format"}) {
    if (const AttrValue* value = context.attrs().find(name)) attrs.set(name, *value);
  }
  const std::string type = context.op().type();
  for (const auto& [one, other] : kInverses) {
    if (type == one || type == other) {
      context.set(0, add_tensor(type == one ? other : one, inputs, attrs));
    }
  }
}

Attrs depth_attrs(std::int64_t block_size, const ops::SpaceToDepthOptions& options) {
  return {{"block_size", block_size}, {"data_format", data_format_name(options.data_format)}};
}

}  // namespace

void register_block_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, const std::vector<Param>& inputs,
                       const std::vector<const char*>& attrs, const Attrs& defaults, InferFn infer,
                       PrepareFn prepare) {
    registry.add({.name = name,
                  .inputs = inputs,
                  .attrs = attrs,
                  .defaults = defaults,
                  .infer = infer,
                  .prepare = prepare,
                  .gradient = inverse_gradient});
  };
  const Attrs nhwc = {{"data_format", "NHWC"}};
  const Param tensor = input("T", kByteCopyable);
  const Param block_shape = plan_ints("Tblock_shape");
  const Param paddings = plan_ints("Tpaddings");
  add("SpaceToDepth", {tensor}, {"block_size", "data_format"}, nhwc, infer_depth<true>,
      prepare_depth<true>);
  add("DepthToSpace", {tensor}, {"block_size", "data_format"}, nhwc, infer_depth<false>,
      prepare_depth<false>);
  add("SpaceToBatchND", {tensor, block_shape, paddings}, {}, {}, infer_batch<true>,
      prepare_batch<true>);
  add("BatchToSpaceND", {tensor, block_shape, plan_ints("Tcrops")}, {}, {}, infer_batch<false>,
      prepare_batch<false>);
  add("SpaceToBatch", {tensor, paddings}, {"block_size"}, {}, infer_batch<true>,
      prepare_batch<true>);
  add("BatchToSpace", {tensor, plan_ints("Tidx")}, {"block_size"}, {}, infer_batch<false>,
      prepare_batch<false>);
}

namespace ops {

Output space_to_depth(const Operand& input, std::int64_t block_size,
                      const SpaceToDepthOptions& options, Location where) {
  return add_tensor("SpaceToDepth", {input}, depth_attrs(block_size, options), options.name, where);
}

Output depth_to_space(const Operand& input, std::int64_t block_size,
                      const SpaceToDepthOptions& options, Location where) {
  return add_tensor("DepthToSpace", {input}, depth_attrs(block_size, options), options.name, where);
}

Output space_to_batch_nd(const Operand& input, const Operand& block_shape, const Operand& paddings,
                         const OpOptions& options, Location where) {
  return add_tensor("SpaceToBatchND", {input, block_shape, paddings}, {}, options.name, where);
}

Output batch_to_space_nd(const Operand& input, const Operand& block_shape, const Operand& crops,
                         const OpOptions& options, Location where) {
  return add_tensor("BatchToSpaceND", {input, block_shape, crops}, {}, options.name, where);
}

Output space_to_batch(const Operand& input, const Operand& paddings, std::int64_t block_size,
                      const OpOptions& options, Location where) {
  return add_tensor("SpaceToBatch", {input, paddings}, {{"block_size", block_size}}, options.name,
                    where);
}

Output batch_to_space(const Operand& input, const Operand& crops, std::int64_t block_size,
                      const OpOptions& options, Location where) {
  return add_tensor("BatchToSpace", {input, crops}, {{"block_size", block_size}}, options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
