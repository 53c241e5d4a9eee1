/// \file
/// Finds the user's images, and draws some for the lessons to use by default.
#pragma once

#include <kiln/io.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace lessons {

/// The PNG and JPEG files in `folder`, sorted, without hidden ones. Throws if there are none.
inline std::vector<std::filesystem::path> images_in(const std::filesystem::path& folder) {
  if (!is_directory(folder)) throw kiln::NotFoundError(folder.string() + ": is not a folder");
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (name.starts_with('.') || !entry.is_regular_file()) continue;
    if (name.ends_with(".heic") || name.ends_with(".heif") || name.ends_with(".avif")) {
      std::cerr << "Skipping " << entry.path().string()
                << ": convert HEIC and AVIF images to JPEG, for example with heif-convert\n";
    }
    const bool image = name.ends_with(".png") || name.ends_with(".jpg") || name.ends_with(".jpeg");
    if (image) files.push_back(entry.path());
  }
  if (files.empty()) throw kiln::NotFoundError(folder.string() + ": has no PNG or JPEG images");
  std::ranges::sort(files);
  return files;
}

/// The image in `file` as RGB, and upright: a phone stores a portrait photo on its side.
inline kiln::Tensor read_photo(const std::filesystem::path& file) {
  return kiln::read_image(file, {.channels = 3, .apply_exif_orientation = true});
}

/// A number from `lowest` to `highest`. Unlike <random>'s distributions, the same in every library.
inline int between(std::mt19937& random, int lowest, int highest) {
  return lowest + static_cast<int>(random() % (highest - lowest + 1));
}

/// Red, green and blue, from 0 to 255.
using Colour = std::array<int, 3>;

/// A uint8 image whose pixel at (x, y) is `colour_at(x, y)`.
template <class Function>
kiln::Tensor paint(int height, int width, Function colour_at) {
  kiln::Tensor image(kiln::DType::kUInt8, {height, width, 3});
  std::uint8_t* next = image.mutable_values<std::uint8_t>().data();
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (const int value : colour_at(x, y)) *next++ = static_cast<std::uint8_t>(value);
    }
  }
  return image;
}

/// What a pixel of a Scene shows.
enum Figure : std::uint8_t { kBackground, kDisc, kSquare, kTriangle, kFigureCount };

/// A drawing, with the correct label of each pixel.
struct Scene {
  kiln::Tensor image;   ///< uint8, [height, width, 3].
  kiln::Tensor labels;  ///< uint8, [height, width]: a Figure for each pixel.
};

/// Whether `figure`, centred on the origin, covers (x, y).
inline bool covers(Figure figure, int radius, int x, int y) {
  if (figure == kDisc) return (x * x) + (y * y) < radius * radius;
  if (figure == kSquare) return std::max(std::abs(x), std::abs(y)) < radius - 1;
  return y < radius && 2 * std::abs(x) < y + radius;
}

/// One figure in each cell of 32 x 32 pixels, on a noisy ground. Colour says nothing about its
/// kind.
inline Scene draw_scene(std::mt19937& random, int rows, int columns) {
  constexpr int kCell = 32;
  struct Item {
    Figure figure;
    int radius, x, y;
    Colour colour;
  };
  std::vector<Item> items(static_cast<std::size_t>(rows) * columns);
  for (Item& item : items) {
    item.figure = static_cast<Figure>(between(random, kDisc, kTriangle));
    item.radius = between(random, 9, 13);
    item.x = between(random, item.radius, kCell - item.radius);
    item.y = between(random, item.radius, kCell - item.radius);
    for (int& value : item.colour) value = between(random, 150, 225);
  }
  Scene scene{{}, kiln::Tensor(kiln::DType::kUInt8, {rows * kCell, columns * kCell})};
  std::uint8_t* label = scene.labels.mutable_values<std::uint8_t>().data();
  scene.image = paint(rows * kCell, columns * kCell, [&](int x, int y) {
    const Item& item = items[(y / kCell * columns) + (x / kCell)];
    const bool inside =
        covers(item.figure, item.radius, (x % kCell) - item.x, (y % kCell) - item.y);
    *label++ = inside ? item.figure : kBackground;
    Colour colour = inside ? item.colour : Colour{40, 45, 55};
    const int noise = between(random, 0, 30);
    for (int& value : colour) value += noise;
    return colour;
  });
  return scene;
}

}  // namespace lessons
