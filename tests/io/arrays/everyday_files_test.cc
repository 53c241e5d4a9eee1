// Files as people have them: archives with more than numbers, phones' photos, and other formats.
#include <algorithm>
#include <functional>
#include <vector>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;

using MixedArchives = FolderTest;
using Photos = FolderTest;
using OtherFormats = FolderTest;

Path sample(const Path& name) { return "io/arrays/fixtures" / name; }

Tensor read_upright(const Path& file, int channels = 0) {
  return read_image(file, {.channels = channels, .apply_exif_orientation = true});
}

TEST_F(MixedArchives, GiveTheirNumbersAndNameTheRest) {
  std::vector<std::string> warnings;
  const NamedTensors tensors =
      read_npz(sample("mixed.npz"),
               {.on_warning = [&](const std::string& text) { warnings.push_back(text); }});
  EXPECT_EQ(tensors, (NamedTensors{{"weights", Tensor::of<float>({3}, {0, 1, 2})},
                                   {"steps", Tensor::scalar(std::int64_t{7})}}));
  EXPECT_THAT(warnings,
              testing::ElementsAre(HasSubstr("mixed.npz: left out 'names', which holds strings"),
                                   HasSubstr("'settings', which holds pickled Python objects"),
                                   HasSubstr("'raw', which holds strings"),
                                   HasSubstr("'spectrum', which holds complex numbers"),
                                   HasSubstr("'rows', which holds records")));
}

TEST_F(MixedArchives, WarnOnStandardErrorOfFilesThatAreNoArrays) {
  write_npz(at("a.npz"), {{"a", Tensor::scalar(1)}, {"notes", Tensor::scalar(2)}});
  std::string archive = bytes_in(at("a.npz"));
  archive.replace(archive.rfind("notes.npy"), 9, "notes.txt");
  testing::internal::CaptureStderr();
  EXPECT_EQ(read_npz(put(at("a.npz"), archive)).size(), 1);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("kiln: warning: "), HasSubstr("a.npz: left out 'notes.txt'")));
}

TEST_F(MixedArchives, WithNoNumbersAreAnError) {
  EXPECT_ERROR(UnimplementedError, read_npz(sample("only_names.npz")), "only_names.npz", "'names'",
               "strings");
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

TEST_F(OtherFormats, AreNamedByEveryReaderWithWhatToDo) {
  struct Case {
    std::string start;
    const char* name;
    const char* advice;
  };
  const Case cases[] = {
      {"\0\0\0\x18"s + "ftypheic\0\0\0\0mif1heic"s, "HEIC", "convert it to JPEG"},
      {"\0\0\0\x14"s + "ftypavif\0\0\0\0avif"s, "AVIF", "convert it to JPEG"},
      {"\0\0\0\x14"s + "ftypMiHE\0\0\0\0mif1"s, "HEIF", "convert it to JPEG"},
      {"\0\0\0\x14"s + "ftypqt  \0\0\0\0qt  "s, "a video", "frames"},
      {"MATLAB 5.0 MAT-file, Platform: GLNXA64", "MATLAB .mat", "scipy.io.loadmat"},
      {"MATLAB 7.3 MAT-file, Platform: PCWIN64", "MATLAB .mat", "h5py"},
      {bytes_in(sample("pickled.npy")), "pickled .npy", "allow_pickle=True"},
      {"\x80\x02}q", "Python pickle", "numpy.savez"},
      {"\x18\0\0\0\0\0\0\0\xa3\x7fK\"\x09\0\0\0\0\0\0\0\0\x1a\x0d"s + "brain.Event:2",
       "TensorBoard event file", "use the checkpoint"},
  };
  const std::function<void(const Path&)> readers[] = {
      [](const Path& file) { read_npy(file); },
      [](const Path& file) { read_npz(file); },
      [](const Path& file) { read_image(file); },
      [](const Path& file) { read_indexed_png(file); },
      [](const Path& file) { read_checkpoint(file); },
      [](const Path& file) { import_model(Graph(), file); },
      [](const Path& file) { import_graph_def(Graph(), file); },
  };
  for (const Case& format : cases) {
    put(at("thing"), format.start + std::string(200, '\0'));
    for (const auto& read : readers) {
      EXPECT_ERROR(UnimplementedError, read(at("thing")), "thing: ", format.name, format.advice);
    }
  }
}

// The name of a graph's first node lies where HEIC has its mark.
TEST_F(OtherFormats, AreNotSeenInAGraph) {
  const Graph graph;
  ops::placeholder(graph, DType::kFloat32, {}, {.name = "ftypheic"});
  export_graph_def(graph, at("model"));
  EXPECT_EQ(import_model(Graph(), at("model")).kind(), ModelKind::kGraphDef);
}

}  // namespace
}  // namespace kiln::test
