#include "io/files/file_kind.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <optional>

#include "io/files/records.h"
#include "io/files/wire_format.h"
#include "runtime/base/check.h"

namespace kiln::io {
namespace {

using namespace std::string_view_literals;

struct Magic {
  std::size_t offset;
  std::string_view bytes;
  FileKind kind;
};

constexpr auto kMagics = std::to_array<Magic>({
    {0, "\x93NUMPY", FileKind::kNpy},       {0, "PK\x03\x04", FileKind::kZip},
    {0, "PK\x05\x06", FileKind::kZip},      {0, "\x1f\x8b", FileKind::kGzip},
    {0, "\x89PNG", FileKind::kPng},         {0, "\xff\xd8\xff", FileKind::kJpeg},
    {0, "GIF8", FileKind::kOtherImage},     {0, "BM", FileKind::kOtherImage},
    {0, "RIFF", FileKind::kOtherImage},     {0, "II*\0"sv, FileKind::kOtherImage},
    {0, "MM\0*"sv, FileKind::kOtherImage},  {0, "version https://git-lfs", FileKind::kLfsPointer},
    {0, "\x89HDF", FileKind::kHdf5},        {0, "\x80\x02", FileKind::kPickle},
    {0, "\x80\x03", FileKind::kPickle},     {0, "\x80\x04", FileKind::kPickle},
    {0, "\x80\x05", FileKind::kPickle},     {2, "\0\0TFL3"sv, FileKind::kTfLite},
    {257, "ustar\0"sv, FileKind::kTar},     {257, "ustar  \0"sv, FileKind::kTar},
    {0, "MATLAB ", FileKind::kMatlab},      {0, "cnumpy.", FileKind::kPickle},
    {0, "(dp0\n", FileKind::kPickle},       {0, "(dp1\n", FileKind::kPickle},
    {0, "\xff\x0a", FileKind::kOtherImage}, {0, "\0\0\0\x0cJXL "sv, FileKind::kOtherImage},
});
constexpr std::string_view kTableFooter = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";

struct FirstWord {
  std::string_view word;
  FileKind kind;
};

constexpr auto kFirstWords = std::to_array<FirstWord>({
    {"node", FileKind::kGraphDef},
    {"library", FileKind::kGraphDef},
    {"version", FileKind::kGraphDef},
    {"versions", FileKind::kGraphDef},
    {"meta_info_def", FileKind::kMetaGraph},
    {"graph_def", FileKind::kMetaGraph},
    {"saver_def", FileKind::kMetaGraph},
    {"collection_def", FileKind::kMetaGraph},
    {"signature_def", FileKind::kMetaGraph},
    {"saved_model_schema_version", FileKind::kSavedModel},
    {"meta_graphs", FileKind::kSavedModel},
    {"model_checkpoint_path", FileKind::kCheckpointState},
    {"all_model_checkpoint_paths", FileKind::kCheckpointState},
    {"ir_version", FileKind::kOnnx},
});

bool has_at(std::string_view bytes, std::size_t offset, std::string_view mark) {
  return bytes.size() > offset && bytes.substr(offset).starts_with(mark);
}

// The dtype comes first in the header that NumPy writes.
bool is_pickled_npy(std::string_view bytes) {
  constexpr std::size_t kThroughDtype = 32;
  return bytes.starts_with("\x93NUMPY") &&
         bytes.substr(0, kThroughDtype).find("'descr': '|O") != std::string_view::npos;
}

// The first record of an event file has the time and the name of the format. Some writers leave
// that record out, so the tag of an event's time, step, version or graph will do too.
bool is_event_file(std::string_view bytes) {
  if (has_at(bytes, 4, "\0\0\0\0"sv) && has_at(bytes, 23, "brain.Event:")) return true;
  return bytes.size() > kRecordHeaderBytes && starts_with_record(bytes) &&
         "\x09\x10\x1a\x22\x4a"sv.find(bytes[kRecordHeaderBytes]) != std::string_view::npos;
}

// HEIF and MP4 files begin with a short box, "ftyp", that lists the formats which they follow.
std::optional<FileKind> kind_of_media(std::string_view bytes) {
  if (!bytes.starts_with("\0\0\0"sv) || !has_at(bytes, 4, "ftyp")) return std::nullopt;
  constexpr std::array kImageBrands = {"heic"sv, "heix"sv, "heim"sv, "heis"sv, "hevc"sv, "hevx"sv,
                                       "mif1"sv, "mif2"sv, "msf1"sv, "avif"sv, "avis"sv};
  const std::string_view box = bytes.substr(0, static_cast<unsigned char>(bytes[3]));
  const bool is_image = std::ranges::any_of(kImageBrands, [&](std::string_view brand) {
    return box.find(brand) != std::string_view::npos;
  });
  return is_image ? FileKind::kHeif : FileKind::kVideo;
}

std::string_view skip_blanks_and_comments(std::string_view text) {
  while (!text.empty()) {
    if (text.front() == '#') {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    } else if (absl::ascii_isspace(text.front())) {
      text.remove_prefix(1);
    } else {
      break;
    }
  }
  return text;
}

FileKind kind_of_text(std::string_view text) {
  text = skip_blanks_and_comments(text);
  if (text.empty()) return FileKind::kEmpty;
  if (text.front() == '<') return FileKind::kWebPage;
  if (text.front() == '{') return FileKind::kJson;
  const std::string_view word =
      text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
  const auto* found = std::ranges::find(kFirstWords, word, &FirstWord::word);
  return found != kFirstWords.end() ? found->kind : FileKind::kUnknown;
}

// The value of the first length-delimited field with this number. If the message is cut short, so
// is the value.
std::optional<std::string_view> find_field(std::string_view message, int number) {
  while (const std::optional<WireField> field = take_field(message)) {
    if (field->type == WireType::kVarint) continue;
    if (field->type != WireType::kDelimited) break;
    if (field->number == number) return field->value;
  }
  return std::nullopt;
}

// Field 2 is the graph in a MetaGraphDef, and the function library in a GraphDef. Only a graph has
// a field 4 (its versions), or a field 1 (a node) with a field 2 (its op).
bool is_meta_graph(std::string_view message) {
  const auto graph = find_field(message, 2);
  if (!graph) return false;
  const auto node = find_field(*graph, 1);
  return node ? find_field(*node, 2).has_value() : find_field(*graph, 4).has_value();
}

FileKind kind_of_message(std::string_view message) {
  const auto second = find_field(message, 2);
  if (message.front() == '\x08') {  // Field 1 is a version number.
    if (find_field(message, 7)) return FileKind::kOnnx;
    return second ? FileKind::kSavedModel : FileKind::kUnknown;
  }
  // A Hub module has no version number, and would pass the test for a MetaGraphDef too.
  if (second && is_meta_graph(*second) && !find_field(message, 1)) return FileKind::kSavedModel;
  if (is_meta_graph(message)) return FileKind::kMetaGraph;
  const bool starts_as_graph = "\x0a\x12\x18\x22"sv.find(message.front()) != std::string_view::npos;
  return starts_as_graph ? FileKind::kGraphDef : FileKind::kUnknown;
}

std::string_view describe(FileKind kind) {
  switch (kind) {
    case FileKind::kGraphDef:
    case FileKind::kMetaGraph:
    case FileKind::kSavedModel:
      return "a TensorFlow graph";
    case FileKind::kCheckpointTable:
      return "part of a checkpoint, which holds values but no graph";
    case FileKind::kCheckpointState:
      return "a list of checkpoints";
    case FileKind::kNpy:
      return "a single NumPy array (.npy)";
    case FileKind::kZip:
      return "a zip archive, such as a .npz, .keras or PyTorch file";
    case FileKind::kGzip:
      return "a gzip archive; unpack it first";
    case FileKind::kTar:
      return "a tar archive; unpack it first";
    case FileKind::kPng:
      return "a PNG image";
    case FileKind::kJpeg:
      return "a JPEG image";
    case FileKind::kOtherImage:
      return "a GIF, BMP, WebP, TIFF or JPEG XL image; convert it to PNG";
    case FileKind::kLfsPointer:
      return "a Git LFS pointer; run 'git lfs pull' to fetch the real file";
    case FileKind::kWebPage:
      return "a web page; download the raw file";
    case FileKind::kJson:
      return "JSON, such as a Keras or TensorFlow.js model; export a SavedModel from TensorFlow";
    case FileKind::kHdf5:
      return "HDF5, such as a Keras .h5 model; export a SavedModel from Keras";
    case FileKind::kTfLite:
      return "a TFLite model; use the graph or SavedModel that it was converted from";
    case FileKind::kOnnx:
      return "an ONNX model; Kiln reads only TensorFlow's formats";
    case FileKind::kPickle:
      return "a Python pickle; load it in Python, and save its arrays with numpy.savez";
    case FileKind::kPickledNpy:
      return "a pickled .npy file of Python objects (dtype '|O'), such as a dict of weights; load "
             "it in Python with numpy.load(file, allow_pickle=True), and save its arrays with "
             "numpy.savez";
    case FileKind::kHeif:
      return "a HEIC, HEIF or AVIF image, as phones take; convert it to JPEG or PNG, for example "
             "with heif-convert";
    case FileKind::kVideo:
      return "a video, such as MP4 or QuickTime; save its frames as PNG, for example with ffmpeg";
    case FileKind::kMatlab:
      return "a MATLAB .mat file; load it in Python with scipy.io.loadmat (h5py for version 7.3), "
             "and save its arrays with numpy.savez";
    case FileKind::kEvents:
      return "a TensorBoard event file, which logs a run and has no weights; view it with "
             "'tensorboard --logdir', and use the checkpoint or SavedModel that the run saved";
    default:
      return {};
  }
}

}  // namespace

bool is_text(std::string_view bytes) {
  constexpr std::size_t kSample = 4096;
  return std::ranges::none_of(bytes.substr(0, kSample), [](char byte) {
    return absl::ascii_iscntrl(byte) && !absl::ascii_isspace(byte);
  });
}

FileKind kind_of(std::string_view bytes) {
  // First, because a table's own bytes may look like any of the shorter marks.
  if (bytes.ends_with(kTableFooter)) return FileKind::kCheckpointTable;
  if (is_pickled_npy(bytes)) return FileKind::kPickledNpy;
  if (is_event_file(bytes)) return FileKind::kEvents;
  if (const auto media = kind_of_media(bytes)) return *media;
  for (const Magic& magic : kMagics) {
    if (has_at(bytes, magic.offset, magic.bytes)) return magic.kind;
  }
  return is_text(bytes) ? kind_of_text(bytes) : kind_of_message(bytes);
}

void throw_wrong_kind(std::string_view bytes, std::string_view wanted) {
  const FileKind kind = kind_of(bytes);
  if (kind == FileKind::kEmpty) throw DataLossError(cat("this is not ", wanted, ": it is empty"));
  if (kind == FileKind::kUnknown) {
    throw DataLossError(cat("this is not ", wanted, ", or it is truncated or damaged"));
  }
  throw UnimplementedError(cat("this is not ", wanted, ": it is ", describe(kind)));
}

}  // namespace kiln::io
