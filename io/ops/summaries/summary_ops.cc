// The summary ops. io/tensorflow/summaries/summary.h makes their messages.
#include "io/files/file.h"
#include "io/tensorflow/format/node_name.h"
#include "io/tensorflow/summaries/summary.h"
#include "kiln/io/summaries.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr Param kTagInput = input(DType::kString);
// Their shapes are the tensors' own concern, so these need no new plan for a new shape.
constexpr Param whole_input(const char* type_attr, DTypeSet dtypes) {
  return input(type_attr, dtypes).used_as(Param::Use::kTensor);
}

// The kernel that gives the message which `fill(run, summary)` makes.
template <class Fill>
Kernel summary_kernel(Fill fill) {
  return [fill = std::move(fill)](RunContext& run) {
    tf::Summary summary;
    fill(run, summary);
    const std::size_t size = summary.ByteSizeLong();
    if (size > io::kMaxFileBytes) {
      throw ResourceExhaustedError("the summary is past the limit of 2 GiB");
    }
    const std::span<char> bytes = run.keep_bytes(size);
    summary.SerializeToArray(bytes.data(), static_cast<int>(size));
    *run.output<std::string_view>(0) = {bytes.data(), size};
  };
}

std::string_view tag_of(const RunContext& run) { return *run.input<std::string_view>(0); }

void add_summary_output(InferContext& context) { context.add_output(DType::kString, {}); }

void infer_tagged_summary(InferContext& context) {
  with_rank(context.shape(0), 0, "the tag");
  add_summary_output(context);
}

void infer_scalar_summary(InferContext& context) {
  require(context.shape(0).is_compatible_with(context.shape(1)),
          "tags and values are not the same shape: ", context.shape(0), " != ", context.shape(1));
  add_summary_output(context);
}

Kernel prepare_scalar_summary(PrepareContext& context) {
  return summary_kernel([count = context.shape(0).num_elements(), dtype = context.dtype(1)](
                            RunContext& run, tf::Summary& summary) {
    for (std::int64_t i = 0; i < count; ++i) {
      const float value = dispatch<kNumbers>(
          dtype, [&]<class T>() { return static_cast<float>(run.input<T>(1)[i]); });
      io::add_scalar_summary(summary, run.input<std::string_view>(0)[i], value);
    }
  });
}

Kernel prepare_histogram_summary(PrepareContext& /*context*/) {
  return summary_kernel([](RunContext& run, tf::Summary& summary) {
    io::add_histogram_summary(summary, tag_of(run), run.take_input(1));
  });
}

void infer_image_summary(InferContext& context) {
  const Attrs& attrs = context.attrs();
  io::check_image_summary(context.shape(1), attrs.get_int("max_images"),
                          attrs.get_tensor("bad_color"));
  infer_tagged_summary(context);
}

Kernel prepare_image_summary(PrepareContext& context) {
  return summary_kernel(
      [most = context.attrs().get_int("max_images"),
       bad_color = context.attrs().get_tensor("bad_color")](RunContext& run, tf::Summary& summary) {
        io::add_image_summary(summary, tag_of(run), run.take_input(1), most, bad_color);
      });
}

Attrs image_summary_attrs(const ops::ImageSummaryOptions& options) {
  const auto& color = options.bad_color;
  return {{"max_images", options.max_images},
          {"bad_color", Tensor::of<std::uint8_t>({std::ssize(color)}, color)}};
}

// The first version has the sample rate as an attribute, and the second as an input.
std::optional<float> fixed_sample_rate(const OpContext& context) {
  if (context.input_count() > 2) return std::nullopt;
  return context.attrs().get_float("sample_rate");
}

void infer_audio_summary(InferContext& context) {
  io::check_audio_summary(context.shape(1), context.attrs().get_int("max_outputs"));
  if (!fixed_sample_rate(context)) with_rank(context.shape(2), 0, "sample_rate");
  infer_tagged_summary(context);
}

Kernel prepare_audio_summary(PrepareContext& context) {
  return summary_kernel([most = context.attrs().get_int("max_outputs"),
                         rate = fixed_sample_rate(context)](RunContext& run, tf::Summary& summary) {
    io::add_audio_summary(summary, tag_of(run), run.take_input(1), most,
                          rate ? *rate : *run.input<float>(2));
  });
}

Kernel prepare_untagged_tensor_summary(PrepareContext& context) {
  return summary_kernel([node = context.attrs().get_object<io::NodeName>(io::NodeName::kAttr)](
                            RunContext& run, tf::Summary& summary) {
    io::add_tensor_summary(summary, run.take_input(0)).set_node_name(node->name);
  });
}

void infer_tensor_summary(InferContext& context) {
  with_rank(context.shape(2), 0, "the metadata");
  infer_tagged_summary(context);
}

Kernel prepare_tensor_summary(PrepareContext& /*context*/) {
  return summary_kernel([](RunContext& run, tf::Summary& summary) {
    tf::Summary::Value& value = io::add_tensor_summary(summary, run.take_input(1));
    value.set_tag(std::string(tag_of(run)));
    const std::string metadata(*run.input<std::string_view>(2));
    require(value.mutable_metadata()->ParseFromString(metadata),
            "the metadata is no SummaryMetadata message: ", io::quote(metadata));
  });
}

Kernel prepare_merge_summary(PrepareContext& context) {
  return summary_kernel([count = context.input_count()](RunContext& run, tf::Summary& summary) {
    std::vector<Tensor> inputs;
    std::vector<std::string_view> parts;
    for (int i = 0; i < count; ++i) {
      const auto texts = inputs.emplace_back(run.take_input(i)).values<std::string_view>();
      parts.insert(parts.end(), texts.begin(), texts.end());
    }
    io::add_merged_summaries(summary, parts);
  });
}

}  // namespace

void register_summary_ops(OpRegistry& registry) {
  const auto add = [&](OpDef op) {
    op.gradient = kNoGradient;
    registry.add(std::move(op));
  };
  constexpr Param kClips = input(DType::kFloat32).used_as(Param::Use::kTensor);
  add({.name = "ScalarSummary",
       .inputs = {kTagInput, input("T", kNumbers)},
       .infer = infer_scalar_summary,
       .prepare = prepare_scalar_summary});
  // It is stateful because it checks floats.
  add({.name = "HistogramSummary",
       .inputs = {kTagInput, whole_input("T", kAllNumbers)},
       .traits = {.stateful = true},
       .infer = infer_tagged_summary,
       .prepare = prepare_histogram_summary});
  add({.name = "ImageSummary",
       .inputs = {kTagInput, whole_input("T", io::kImageSummaryDTypes)},
       .attrs = {"max_images", "bad_color"},
       .defaults = image_summary_attrs({}),
       .infer = infer_image_summary,
       .prepare = prepare_image_summary});
  add({.name = "AudioSummary",
       .inputs = {kTagInput, kClips},
       .attrs = {"sample_rate", "max_outputs"},
       .defaults = {{"max_outputs", 3}},
       .infer = infer_audio_summary,
       .prepare = prepare_audio_summary});
  add({.name = "AudioSummaryV2",
       .inputs = {kTagInput, kClips, input(DType::kFloat32)},
       .attrs = {"max_outputs"},
       .defaults = {{"max_outputs", 3}},
       .infer = infer_audio_summary,
       .prepare = prepare_audio_summary});
  // It is stateful because two nodes on one tensor give different results, and must not merge.
  add({.name = "TensorSummary",
       .inputs = {whole_input("T", kStorable)},
       .ignored_attrs = {"description", "labels", "display_name"},
       .traits = {.stateful = true},
       .infer = add_summary_output,
       .prepare = prepare_untagged_tensor_summary});
  add({.name = "TensorSummaryV2",
       .inputs = {kTagInput, whole_input("T", kStorable), input(DType::kString)},
       .infer = infer_tensor_summary,
       .prepare = prepare_tensor_summary});
  add({.name = "MergeSummary",
       .inputs = {input_list(nullptr, "N", kStrings).used_as(Param::Use::kTensor)},
       .infer = add_summary_output,
       .prepare = prepare_merge_summary});
}

namespace ops {

Output scalar_summary(const Operand& tags, const Operand& values, const OpOptions& options,
                      Location where) {
  return add_tensor("ScalarSummary", {tags, values}, {}, options.name, where);
}

Output histogram_summary(const Operand& tag, const Operand& values, const OpOptions& options,
                         Location where) {
  return add_tensor("HistogramSummary", {tag, values}, {}, options.name, where);
}

Output image_summary(const Operand& tag, const Operand& images, const ImageSummaryOptions& options,
                     Location where) {
  return add_tensor("ImageSummary", {tag, images}, image_summary_attrs(options), options.name,
                    where);
}

Output audio_summary(const Operand& tag, const Operand& clips, const Operand& sample_rate,
                     const AudioSummaryOptions& options, Location where) {
  return add_tensor("AudioSummaryV2", {tag, clips, sample_rate},
                    {{"max_outputs", options.max_outputs}}, options.name, where);
}

Output tensor_summary(const Operand& tag, const Operand& tensor, const Operand& metadata,
                      const OpOptions& options, Location where) {
  return add_tensor("TensorSummaryV2", {tag, tensor, metadata}, {}, options.name, where);
}

Output merge_summary(const OperandList& summaries, const OpOptions& options, Location where) {
  return add_tensor("MergeSummary", summaries, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
