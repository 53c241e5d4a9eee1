// Photos whose EXIF data says how to turn them.
#include <algorithm>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using namespace std::string_literals;

using Photos = FolderTest;

Path sample(const Path& name) { return "io/images/fixtures" / name; }

Tensor read_upright(const Path& file, int channels = 0) {
  return read_image(file, {.channels = channels, .apply_exif_orientation = true});
}

TEST_F(Photos, AreTurnedUprightOnRequest) {
  const NamedTensors upright = read_npz(sample("upright.npz"));
  ASSERT_EQ(upright.size(), 9);
  for (const auto& [name, pixels] : upright) {
    EXPECT_EQ(read_upright(sample(name)), pixels) << name;
    EXPECT_EQ(read_upright(sample(name), 1).shape(),
              Shape({pixels.shape()[0], pixels.shape()[1], 1}));
    if (name.ends_with(".jpg")) {
      EXPECT_EQ(read_image(sample(name)), upright.at("photo_1.jpg")) << name;
    }
  }
}

TEST_F(Photos, MayHaveXmpBeforeTheirExif) {
  const std::string xmp = "\xff\xe1\0\x1fhttp://ns.adobe.com/xap/1.0/\0"s;
  put(at("a.jpg"), bytes_in(sample("photo_6.jpg")).insert(2, xmp));
  EXPECT_EQ(read_upright(at("a.jpg")), read_upright(sample("photo_6.jpg")));
}

TEST_F(Photos, InPngMayHaveTheirExifAfterThePixels) {
  std::string png = bytes_in(sample("photo_6.png"));
  // A chunk's length, of four bytes, comes before its name.
  std::rotate(png.begin() + png.find("eXIf") - 4, png.begin() + png.find("IDAT") - 4,
              png.begin() + png.find("IEND") - 4);
  EXPECT_EQ(read_upright(put(at("a.png"), png)), read_upright(sample("photo_6.png")));
}

TEST_F(Photos, WithDamagedExifStillLoad) {
  const std::string whole = bytes_in(sample("photo_6.jpg"));
  const Tensor stored = read_image(sample("photo_6.jpg"));
  const Tensor upright = read_upright(sample("photo_6.jpg"));
  for (std::size_t i = whole.find("Exif"); i < whole.find("\xff\xdb"); ++i) {
    std::string damaged = whole;
    damaged[i] = static_cast<char>(~damaged[i]);
    EXPECT_THAT(read_upright(put(at("a.jpg"), damaged)), testing::AnyOf(stored, upright)) << i;
  }
  for (std::size_t size = whole.find("\xff\xe1"); size < whole.find("\xff\xdb"); ++size) {
    EXPECT_THROW(read_upright(put(at("a.jpg"), whole.substr(0, size))), DataLossError) << size;
  }
}

}  // namespace
}  // namespace kiln::test
