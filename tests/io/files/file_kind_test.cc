// Files in formats that Kiln does not read.
#include <functional>
#include <vector>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using namespace std::string_literals;

using OtherFormats = FolderTest;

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
      {bytes_in("io/arrays/fixtures/pickled.npy"), "pickled .npy", "allow_pickle=True"},
      {"\x80\x02}q", "Python pickle", "numpy.savez"},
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

TEST_F(OtherFormats, IncludeAnEventFileWhereValuesAreWanted) {
  const Path log = "io/model/fixtures/log/events.out.tfevents.1.host";
  EXPECT_ERROR(UnimplementedError, read_npy(log), "TensorBoard event file", "use the checkpoint");
  EXPECT_ERROR(UnimplementedError, read_checkpoint(log), "TensorBoard event file");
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
