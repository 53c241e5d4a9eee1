/// \file
/// PNG and JPEG images. An image is a uint8 tensor of shape [height, width, channels].
#pragma once

#include <filesystem>

#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The options of read_image().
struct ReadImageOptions {
  /// 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA; 0 for what the file has.
  int channels = 0;
  /// Turns and mirrors the image as its EXIF orientation says, so that a phone's photo is upright.
  /// Off, the pixels come as they are stored, as in TensorFlow.
  bool apply_exif_orientation = false;
};

/// The pixels of a PNG or JPEG file. A palette is looked up, and 16-bit samples keep their high
/// byte. As in TensorFlow, gamma and colour profiles are not applied.
Tensor read_image(const std::filesystem::path& file, const ReadImageOptions& options = {});

/// An image whose pixels are numbers in a table of colours, as segmentation masks are.
struct IndexedImage {
  Tensor indices;  ///< uint8, [height, width].
  Tensor palette;  ///< uint8, [colours, 3]; or [colours, 4] with alpha.
};

/// The indices and colours of a PNG file that has a palette. Throws InvalidArgumentError for any
/// other image.
IndexedImage read_indexed_png(const std::filesystem::path& file);

/// The options of write_png().
struct PngOptions {
  /// Up to 256 colours, as in IndexedImage. If set, the image has one channel of indices.
  Tensor palette{};
};

/// Writes a PNG file. `image` has 1 to 4 channels; it may lack the last dimension, or have a first
/// one of size 1. Its dtype may be any, so long as the values are whole numbers from 0 to 255.
void write_png(const std::filesystem::path& file, const Tensor& image,
               const PngOptions& options = {});

/// The options of write_jpeg().
struct JpegOptions {
  int quality = 95;  ///< From 0 to 100.
};

/// Writes a JPEG file. `image` is as for write_png(), with 1 or 3 channels.
void write_jpeg(const std::filesystem::path& file, const Tensor& image,
                const JpegOptions& options = {});

}  // namespace kiln

#pragma GCC visibility pop
