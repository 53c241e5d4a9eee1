// A block of a larger tensor, which is how a partitioned variable is saved.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/tensorflow/format/model.pb.h"
#include "kiln/tensor.h"

namespace kiln::io {

// A start and a length on each axis of a tensor, its "whole". The constructor checks that they fit.
class Slice {
 public:
  // From a saver's "10 4 0,5:-": the whole's sizes, then a start and a length, or "-", for each.
  static Slice parse(std::string_view spec);
  static Slice all_of(const Shape& whole);
  // The same text for a part of a partitioned variable.
  static std::string spec_of(const tf::SaveSliceInfoDef& part);
  static Slice from_proto(const Shape& whole, const tf::TensorSliceProto& proto);
  void to_proto(tf::TensorSliceProto& proto) const;
  void to_proto(tf::SaveSliceInfoDef& proto) const;

  const Shape& whole() const { return whole_; }
  Shape shape() const;
  // The key under which a checkpoint holds this slice of the tensor `name`.
  std::string key(std::string_view name) const;

  // The block that this shares with another slice of the same whole, as a slice of this one's
  // elements; nothing if they share no element.
  std::optional<Slice> overlap_with(const Slice& other) const;

  // The tensors must have the shapes of the whole and of the slice, and one dtype.
  Tensor cut_from(const Tensor& whole) const;
  void paste(const Tensor& part, Tensor& whole) const;

 private:
  static constexpr std::int64_t kAll = -1;
  struct Extent {
    std::int64_t start = 0;
    std::int64_t length = kAll;
  };

  Slice(const Shape& whole, std::vector<Extent> extents);
  template <class Copy>
  void for_each_run(std::size_t element_size, const Copy& copy) const;

  Shape whole_;
  std::vector<Extent> extents_;
};

}  // namespace kiln::io
