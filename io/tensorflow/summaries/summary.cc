// The summaries of numbers and tensors, and merging. media.cc has those of images and audio.
#include "io/tensorflow/summaries/summary.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "io/files/file.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "runtime/base/hash_table.h"
#include "runtime/tensor/dispatch.h"

namespace kiln::io {
namespace {

constexpr double kLargestDouble = std::numeric_limits<double>::max();

// TensorFlow's: each is a tenth further from zero than the last, on both sides.
std::vector<double> make_bucket_limits() {
  std::vector<double> positive = {1e-12};
  while (positive.back() < 1e20) positive.push_back(positive.back() * 1.1);
  positive.back() = kLargestDouble;
  std::vector<double> limits(positive.rbegin(), positive.rend());
  for (double& limit : limits) limit = -limit;
  limits.push_back(0);
  limits.insert(limits.end(), positive.begin(), positive.end());
  return limits;
}

class HistogramMaker {
 public:
  void add(double value) {
    // The last bucket takes its own limit too.
    ++counts_[std::upper_bound(limits().begin(), limits().end() - 1, value) - limits().begin()];
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
    ++count_;
    sum_ += value;
    sum_of_squares_ += value * value;
  }

  void write_to(tf::HistogramProto& histogram) const {
    histogram.set_min(min_);
    histogram.set_max(max_);
    histogram.set_num(count_);
    histogram.set_sum(sum_);
    histogram.set_sum_squares(sum_of_squares_);
    for (std::size_t i = 0; i < counts_.size(); ++i) {
      // Empty buckets in a row become one.
      if (counts_[i] == 0 && i + 1 < counts_.size() && counts_[i + 1] == 0) continue;
      histogram.add_bucket_limit(limits()[i]);
      histogram.add_bucket(counts_[i]);
    }
  }

 private:
  static const std::vector<double>& limits() {
    static const auto* const all = new std::vector<double>(make_bucket_limits());
    return *all;
  }

  std::vector<double> counts_ = std::vector<double>(limits().size());
  double min_ = kLargestDouble;
  double max_ = -kLargestDouble;
  double count_ = 0;
  double sum_ = 0;
  double sum_of_squares_ = 0;
};

}  // namespace

void add_scalar_summary(tf::Summary& summary, std::string_view tag, float value) {
  tf::Summary::Value& added = *summary.add_value();
  added.set_tag(std::string(tag));
  added.set_simple_value(value);
}

void add_histogram_summary(tf::Summary& summary, std::string_view tag, const Tensor& values) {
  const Tensor numbers =
      kNumbers.contains(values.dtype()) ? values : values.converted(DType::kFloat64);
  HistogramMaker histogram;
  dispatch<kNumbers>(numbers.dtype(), [&]<class T>() {
    for (const T element : numbers.values<T>()) {
      const auto number = static_cast<double>(element);
      if (!std::isfinite(number)) {
        fail(std::isnan(number) ? "Nan" : "Infinity",
             " in summary histogram for: ", printable(tag));
      }
      histogram.add(number);
    }
  });
  tf::Summary::Value& added = *summary.add_value();
  added.set_tag(std::string(tag));
  histogram.write_to(*added.mutable_histo());
}

tf::Summary::Value& add_tensor_summary(tf::Summary& summary, const Tensor& tensor) {
  tf::Summary::Value& added = *summary.add_value();
  tensor_to_proto(tensor, *added.mutable_tensor());
  return added;
}

void add_merged_summaries(tf::Summary& summary, std::span<const std::string_view> serialized) {
  HashSet<std::string> tags;
  for (const std::string_view bytes : serialized) {
    tf::Summary part;
    require(bytes.size() <= kMaxFileBytes &&
                part.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
            "Could not parse one of the summary inputs: ", quote(bytes));
    for (tf::Summary::Value& value : *part.mutable_value()) {
      // A TensorSummary has no tag.
      if (!value.tag().empty() && !tags.insert(value.tag()).second) {
        fail("Duplicate tag ", printable(value.tag()), " found in summary inputs");
      }
      *summary.add_value() = std::move(value);
    }
  }
}

}  // namespace kiln::io
