/// \file
/// Logs for TensorBoard, written from plain values.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "kiln/graph.h"
#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The options of a SummaryWriter.
struct SummaryWriterOptions {
  /// Whether the first value that is added calls SummaryWriter::restart() with its step, so that
  /// the steps which a resumed run repeats are shown once. Turn it off to add to a finished run.
  bool restart_at_first_value = true;
};

/// Writes the log of one run for TensorBoard. It adds no node, so it works beside a finalized
/// graph. Copies share the log, and any thread may use them.
///
/// An event is in the file when its call returns, so killing the process loses none. A call that
/// throws, as on a full disk, adds no part of its event, and the writer stays usable.
class SummaryWriter {
 public:
  /// Starts an event file in `folder`, making that if need be. Earlier files are left as they are.
  explicit SummaryWriter(const std::filesystem::path& folder,
                         const SummaryWriterOptions& options = {});
  /// The same writer. Moving copies too, so a SummaryWriter is never empty.
  SummaryWriter(const SummaryWriter& other) = default;
  /// Refers to the same log as `other`.
  SummaryWriter& operator=(const SummaryWriter& other) = default;
  ~SummaryWriter() = default;

  /// Adds a point to the curve `tag`. It is stored as a float32, and may be NaN or infinite.
  void add_scalar(std::string_view tag, double value, std::int64_t step) const;
  /// The same for a tensor of one real number, such as a fetched loss.
  void add_scalar(std::string_view tag, const Tensor& value, std::int64_t step) const;
  /// Adds a histogram of real numbers. Throws InvalidArgumentError if one is NaN or infinite.
  void add_histogram(std::string_view tag, const Tensor& values, std::int64_t step) const;
  /// Adds an image, [height, width, 1 or 3 or 4], or every one of a batch of them. uint8 is taken
  /// as it is. Floats are scaled so that an image's largest is 255, or around 128 if any is
  /// negative.
  void add_image(std::string_view tag, const Tensor& image, std::int64_t step) const;
  /// Adds what a run fetched from a summary op, such as ops::merge_summary().
  void add_summary(const Tensor& summary, std::int64_t step) const;
  /// Adds the graph, as export_graph_def() writes it.
  void add_graph(const Graph& graph) const;

  /// Says that training goes on at `step`. TensorBoard then hides the values that the folder has
  /// so far for that step and later ones. This is TensorFlow's SessionLog.START.
  void restart(std::int64_t step) const;
  /// Waits until the disk has the log, so that it also outlasts a power cut.
  void sync() const;
  /// The event file. If that is deleted, the next event starts another.
  std::filesystem::path file() const;

 private:
  class Impl;

  std::shared_ptr<Impl> impl_;
};

}  // namespace kiln

#pragma GCC visibility pop
