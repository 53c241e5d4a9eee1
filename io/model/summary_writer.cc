// SummaryWriter: making events, and appending them to an event file; see event_log.h.
#include "kiln/io/summary_writer.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <optional>

#include "io/model/event_log.h"
#include "io/tensorflow/export/graph_writer.h"
#include "io/tensorflow/summaries/summary.h"
#include "kiln/io/summaries.h"
#include "runtime/base/fork.h"
#include "runtime/graph/handle_access.h"
#include "runtime/tensor/user_memory.h"

namespace kiln::io {
namespace {

constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";
// Times in names have ten digits, so that the names sort as the times do.
constexpr std::int64_t kFirstTimeInName = 1'000'000'000;
constexpr std::int64_t kLastTimeInName = 9'999'999'999;

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads a folder's files in the order of their names. So a file must be named after
// all others, even if the last run began in the same second, or on a machine whose clock is ahead.
std::int64_t time_for_event_file(const Path& folder) {
  auto time = std::max(static_cast<std::int64_t>(seconds_since_1970()), kFirstTimeInName);
  for (const Path& file : event_files_in(folder)) {
    const std::string name = file.filename();
    if (!name.starts_with(kEventFilePrefix)) continue;
    std::int64_t other = 0;
    std::from_chars(name.data() + kEventFilePrefix.size(), name.data() + name.size(), other);
    if (other < kLastTimeInName) time = std::max(time, other + 1);
  }
  return time;
}

std::string stamped_bytes(tf::Event& event) {
  event.set_wall_time(seconds_since_1970());
  if (const std::size_t bytes = event.ByteSizeLong(); bytes > kMaxFileBytes) {
    throw ResourceExhaustedError(
        cat("the event takes ", format_bytes(bytes), ", which is past the limit of 2 GiB"));
  }
  return event.SerializeAsString();
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

class SummaryWriter::Impl {
 public:
  Impl(io::Path folder, const SummaryWriterOptions& options)
      : options_(options), folder_(std::move(folder)) {}

  void open() {
    const MutexLock lock(mutex_);
    start_file();
  }

  // `fill` adds the values. A value that it refuses restarts nothing.
  void add_values(std::string_view tag, std::int64_t step, FunctionRef<void(tf::Summary&)> fill) {
    tf::Event event;
    event.set_step(step);
    io::about_file(folder_, [&] {
      try {
        require(!tag.empty(), "a tag cannot be empty");
        fill(*event.mutable_summary());
        // TensorFlow's reader gives up on the rest of a file at a tag that is not UTF-8.
        for (const tf::Summary::Value& value : event.summary().value()) {
          require(printable(value.tag()) == value.tag(), "the tag ", io::quote(value.tag()),
                  " must be UTF-8 without control characters");
        }
      } catch (Error& error) {
        error.add_context(cat("logging ", io::quote(tag), " at step ", step));
        throw;
      }
    });
    add(event);
  }

  void add(tf::Event& event) {
    const MutexLock lock(mutex_);
    if (event.has_summary() && options_.restart_at_first_value && !has_restarted_) {
      append_restart(event.step());
    }
    append(event);
  }

  void restart(std::int64_t step) {
    const MutexLock lock(mutex_);
    append_restart(step);
  }

  void sync() {
    const MutexLock lock(mutex_);
    if (!records_) return;
    const io::RecordWriter& records = *records_;
    io::about_file(file_, [&] { records.sync(); });
    io::about_file(folder_, [&] { io::sync_folder(folder_); });
  }

  io::Path file() {
    const MutexLock lock(mutex_);
    return file_;
  }

 private:
  void start_file() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    records_.reset();
    io::Path file;
    io::RecordWriter records = io::about_file(folder_, [&] {
      io::make_folders(folder_);
      for (std::int64_t time = io::time_for_event_file(folder_);; ++time) {
        file = folder_ / cat(io::kEventFilePrefix, time, ".kiln");
        if (auto created = io::RecordWriter::create(file)) return std::move(*created);
      }
    });
    try {
      tf::Event version;
      version.set_file_version("brain.Event:2");  // From 2 on, TensorBoard heeds restarts.
      io::about_file(file, [&] { records.append(io::stamped_bytes(version)); });
    } catch (...) {
      io::remove_file(file);
      throw;
    }
    file_ = std::move(file);
    records_.emplace(std::move(records));
  }

  void append(tf::Event& event) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!records_ || !records_->is_usable()) start_file();
    io::RecordWriter& records = *records_;
    io::about_file(file_, [&] { records.append(io::stamped_bytes(event)); });
  }

  void append_restart(std::int64_t step) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    tf::Event event;
    event.set_step(step);
    event.mutable_session_log()->set_status(tf::Event::SessionLog::START);
    // TensorBoard ignores the first restart in a folder, and the earlier files may have none.
    if (!has_restarted_) append(event);
    append(event);
    has_restarted_ = true;
  }

  const SummaryWriterOptions options_;
  const io::Path folder_;
  io::Path file_ ABSL_GUARDED_BY(mutex_);
  std::optional<io::RecordWriter> records_ ABSL_GUARDED_BY(mutex_);
  bool has_restarted_ ABSL_GUARDED_BY(mutex_) = false;
  TableMutex mutex_;
};

SummaryWriter::SummaryWriter(const std::filesystem::path& folder,
                             const SummaryWriterOptions& options) {
  require(!folder.empty(), "a SummaryWriter needs the name of a folder");
  // The log stays where it is if the program changes its working directory.
  std::error_code error;
  const io::Path absolute = std::filesystem::absolute(folder, error);
  impl_ = std::make_shared<Impl>(error ? folder : absolute, options);
  impl_->open();
}

void SummaryWriter::add_scalar(std::string_view tag, double value, std::int64_t step) const {
  impl_->add_values(tag, step, [&](tf::Summary& summary) {
    io::add_scalar_summary(summary, tag, static_cast<float>(value));
  });
}

void SummaryWriter::add_scalar(std::string_view tag, const Tensor& value, std::int64_t step) const {
  impl_->add_values(tag, step, [&](tf::Summary& summary) {
    require(value.num_elements() == 1, "a scalar is one number, not ", value.dtype(), " ",
            value.shape());
    const auto number = value.converted(DType::kFloat64).item<double>();
    io::add_scalar_summary(summary, tag, static_cast<float>(number));
  });
}

void SummaryWriter::add_histogram(std::string_view tag, const Tensor& values,
                                  std::int64_t step) const {
  impl_->add_values(tag, step, [&](tf::Summary& summary) {
    io::add_histogram_summary(summary, tag, readable(values));
  });
}

void SummaryWriter::add_image(std::string_view tag, const Tensor& image, std::int64_t step) const {
  impl_->add_values(tag, step, [&](tf::Summary& summary) {
    require_dtype(image.dtype(), io::kImageSummaryDTypes);
    const Shape& shape = image.shape();
    require(shape.rank() == 3 || shape.rank() == 4,
            "an image is [height, width, channels], or a batch of those, not ", shape);
    const bool is_batch = shape.rank() == 4;
    const Tensor batch = is_batch ? image : image.reshaped({1, shape[0], shape[1], shape[2]});
    // A batch of one is numbered too, so that the tags do not depend on the batch's size.
    const std::int64_t most = is_batch ? std::max<std::int64_t>(shape[0], 2) : 1;
    const std::vector<std::uint8_t> red = ops::ImageSummaryOptions().bad_color;
    io::add_image_summary(summary, tag, readable(batch), most,
                          Tensor::of<std::uint8_t>({std::ssize(red)}, red));
  });
}

void SummaryWriter::add_summary(const Tensor& summary, std::int64_t step) const {
  impl_->add_values("a summary", step, [&](tf::Summary& merged) {
    io::add_merged_summaries(merged, summary.values<std::string_view>());
  });
}

void SummaryWriter::add_graph(const Graph& graph) const {
  tf::Event event;
  event.set_step(-1);  // Or a restart at step 0 would hide the graph too.
  io::GraphWriter(*HandleAccess::store(graph), *event.mutable_graph_def()).write_all();
  impl_->add(event);
}

void SummaryWriter::restart(std::int64_t step) const { impl_->restart(step); }

void SummaryWriter::sync() const { impl_->sync(); }

std::filesystem::path SummaryWriter::file() const { return impl_->file(); }

}  // namespace kiln
