// Decoding GIF, with giflib.
//
// As in TensorFlow, the canvas is as large as the largest frame, and starts black. Each frame is
// drawn over the one before it, whatever disposal method the file names.
#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "io/files/file.h"
#include "io/images/pixels.h"

namespace kiln::io {
namespace {

// Reads a frame at a time. DGifSlurp() would allocate them all before their sizes could be checked.
class GifReader {
 public:
  explicit GifReader(std::string_view bytes) : rest_(bytes) {
    int error = 0;
    gif_ = DGifOpen(&rest_, take_gif_bytes, &error);
    if (gif_ == nullptr) throw_gif_error(error);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;
  ~GifReader() { DGifCloseFile(gif_, nullptr); }

  // False at the end. Many files lack the mark that should end them, so damage between frames
  // counts as the end too.
  bool next_frame() {
    transparent_ = NO_TRANSPARENT_COLOR;
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif_, &type) == GIF_OK && type != TERMINATE_RECORD_TYPE) {
      if (type == IMAGE_DESC_RECORD_TYPE) {
        check(DGifGetImageHeader(gif_));
        require_intact(frame().Width > 0 && frame().Height > 0, "a frame is empty");
        return true;
      }
      if (!read_extension()) break;
    }
    return false;
  }

  const GifImageDesc& frame() const { return gif_->Image; }

  void skip_frame() {
    GifByteType* block = nullptr;
    do {
      check(DGifGetCodeNext(gif_, &block));
    } while (block != nullptr);
  }

  void draw_frame(const ImageSize& size, std::uint8_t* canvas) {
    struct Pass {
      int first;
      int step;
    };
    std::vector<GifPixelType> indices(frame().Width);
    const auto draw_rows = [&](Pass pass) {
      for (int row = pass.first; row < frame().Height; row += pass.step) {
        check(DGifGetLine(gif_, indices.data(), frame().Width));
        const std::int64_t y = frame().Top + row;
        if (y < size.height) draw_row(indices, size.width, canvas + (y * size.width * 3));
      }
    };
    if (!frame().Interlace) return draw_rows({0, 1});
    for (const Pass pass : {Pass{0, 8}, Pass{4, 8}, Pass{2, 4}, Pass{1, 2}}) draw_rows(pass);
  }

 private:
  static int take_gif_bytes(GifFileType* gif, GifByteType* out, int count) {
    auto& rest = *static_cast<std::string_view*>(gif->UserData);
    const std::size_t taken = rest.copy(reinterpret_cast<char*>(out), count);
    rest.remove_prefix(taken);
    return static_cast<int>(taken);
  }

  [[noreturn]] static void throw_gif_error(int error) {
    const char* cause = GifErrorString(error);
    throw_damaged(cause != nullptr ? cause : "giflib cannot read it");
  }

  void check(int status) const {
    if (status != GIF_OK) throw_gif_error(gif_->Error);
  }

  bool read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // Its first byte is its length.
    if (DGifGetExtension(gif_, &code, &block) != GIF_OK) return false;
    GraphicsControlBlock control = {};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) {
      if (DGifGetExtensionNext(gif_, &block) != GIF_OK) return false;
    }
    return true;
  }

  void draw_row(const std::vector<GifPixelType>& indices, std::int64_t width,
                std::uint8_t* row) const {
    const ColorMapObject* palette =
        frame().ColorMap != nullptr ? frame().ColorMap : gif_->SColorMap;
    require_intact(palette != nullptr, "a frame has no palette");
    const std::int64_t end = std::min<std::int64_t>(frame().Left + frame().Width, width);
    for (std::int64_t x = frame().Left; x < end; ++x) {
      const int index = indices[x - frame().Left];
      if (index == transparent_) continue;
      require_intact(index < palette->ColorCount, "a pixel has the index ", index,
                     ", but the palette has only ", palette->ColorCount, " colours");
      const GifColorType& colour = palette->Colors[index];
      std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue}, row + (x * 3));
    }
  }

  std::string_view rest_;
  GifFileType* gif_ = nullptr;
  int transparent_ = NO_TRANSPARENT_COLOR;  // The index that leaves the canvas as it is.
};

ImageSize gif_size(std::string_view bytes) {
  ImageSize size{.frames = 0, .channels = 3};
  for (GifReader reader(bytes); reader.next_frame(); reader.skip_frame()) {
    ++size.frames;
    size.height = std::max<std::int64_t>(size.height, reader.frame().Height);
    size.width = std::max<std::int64_t>(size.width, reader.frame().Width);
  }
  require_intact(size.frames > 0, "it has no frame");
  return size;
}

}  // namespace

void decode_gif_pixels(std::string_view bytes, bool all_frames, AllocatePixels allocate) {
  ImageSize size = gif_size(bytes);
  if (!all_frames) size.frames = 1;
  require_pixel_limit(size);
  std::uint8_t* canvas = allocate(size);
  const std::int64_t frame_bytes = size.height * size.width * 3;
  std::fill_n(canvas, frame_bytes, 0);
  GifReader reader(bytes);
  for (std::int64_t frame = 0; frame < size.frames; ++frame, canvas += frame_bytes) {
    if (frame > 0) std::copy_n(canvas - frame_bytes, frame_bytes, canvas);
    require_intact(reader.next_frame(), "frame ", frame, " is cut short");
    reader.draw_frame(size, canvas);
  }
}

}  // namespace kiln::io
