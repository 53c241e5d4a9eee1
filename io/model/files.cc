#include "kiln/io/files.h"

#include "io/arrays/npy.h"
#include "io/files/file.h"
#include "io/files/file_kind.h"
#include "io/images/codecs.h"

namespace kiln {
namespace {

// Decodes an image with the channels and the rank of `wanted`, as far as those are known. A shape
// of rank 3 is [height, width, channels], or [batch, height, width] if its last size is above 4.
Tensor decode_image_for(const Shape& wanted, std::string_view bytes) {
  const std::int64_t last = wanted.rank() >= 3 ? wanted[-1] : kAny;
  const bool has_channels = last >= 1 && last <= 4;
  const bool is_grey = wanted.rank() == 2 || (wanted.rank() == 3 && last > 4);
  const int channels = is_grey ? 1 : static_cast<int>(has_channels ? last : 0);
  const Tensor image =
      io::decode_image(bytes, {.channels = channels, .apply_exif_orientation = true});
  const Shape& shape = image.shape();
  if (wanted.rank() == 2) return image.reshaped({shape[0], shape[1]});
  if (is_grey) return image.reshaped({1, shape[0], shape[1]});
  return wanted.rank() == 3 ? image : image.reshaped({1, shape[0], shape[1], shape[2]});
}

Shape shape_of_one_element(const Shape& wanted) {
  Shape shape;
  for (int axis = 0; axis < wanted.rank(); ++axis) shape.push_back(1);
  return shape;
}

}  // namespace

Tensor read_feed(const std::filesystem::path& file, const Output& tensor) {
  return io::about_file(file, [&] {
    const std::string bytes = io::read_file(file);
    const io::FileKind kind = io::kind_of(bytes);
    const bool is_image = kind == io::FileKind::kPng || kind == io::FileKind::kJpeg;
    Tensor value;
    if (kind == io::FileKind::kNpy) {
      value = io::decode_npy(bytes);
    } else if (tensor.dtype() == DType::kString && kind != io::FileKind::kPickledNpy) {
      value = Tensor::full<std::string_view>(shape_of_one_element(tensor.shape()), bytes);
    } else if (is_image) {
      value = decode_image_for(tensor.shape(), bytes);
    } else {
      io::throw_wrong_kind(bytes, "a .npy file of numbers, or a PNG or JPEG image");
    }
    try {
      require(tensor.shape().is_compatible_with(value.shape()), "the file has the shape ",
              value.shape(), ", but the tensor has ", tensor.shape());
      return is_supported(tensor.dtype()) ? value.converted(tensor.dtype()) : value;
    } catch (Error& error) {
      error.add_context(cat("cannot feed ", io::quote(tensor.name())));
      throw;
    }
  });
}

void write_whole_file(const std::filesystem::path& file, std::string_view bytes) {
  io::about_file(file, [&] { io::write_file(file, bytes); });
}

}  // namespace kiln
