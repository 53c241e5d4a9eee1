// Uses every library behind kiln::io: protobuf, LevelDB, libzip, libpng, libjpeg, libexif and zlib.
#include <kiln/io.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <cstdint>
#include <iostream>

namespace ops = kiln::ops;

namespace {

constexpr int kGrey = 128;  // A flat picture of this level survives JPEG exactly.

void save_picture_in_a_model() {
  const kiln::Graph graph;
  const kiln::Output levels = ops::ones(graph, {8, 8, 3}) * kGrey;
  ops::variable(ops::cast(levels, kiln::DType::kUInt8), {.name = "picture"});
  kiln::Session session(graph);
  session.initialize();
  kiln::Saver(graph).save(session, "model");
}

kiln::Tensor load_picture() {
  const kiln::Graph graph;
  const kiln::Model model = kiln::import_model(graph, "model.meta");
  kiln::Session session(graph);
  model.restore(session);
  return session.run(model.tensor("picture:0"));
}

}  // namespace

int main() {
  save_picture_in_a_model();
  kiln::write_npz("picture.npz", {{"picture", load_picture()}});
  kiln::write_png("picture.png", kiln::read_npz("picture.npz").begin()->second);
  kiln::write_jpeg("picture.jpg", kiln::read_image("picture.png"));
  const kiln::Tensor picture = kiln::read_image("picture.jpg", {.apply_exif_orientation = true});
  if (std::ranges::count(picture.values<std::uint8_t>(), kGrey) != 192) {
    std::cerr << "The picture changed on its way through the files.\n";
    return 1;
  }
}
