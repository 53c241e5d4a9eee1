// Telling what a file is from its content, so that a reader can parse it or say what it got
// instead.
//
// Most formats begin with a fixed mark. TensorFlow's have none. As text they are told by their
// first word, and as binary by which fields they have: "node { ... }" is a GraphDef, and so is a
// message that begins with field 1, unless its field 2 holds a graph, which makes it a
// MetaGraphDef.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::io {

enum class FileKind : std::uint8_t {
  kUnknown,
  kEmpty,
  kGraphDef,
  kMetaGraph,
  kSavedModel,
  kCheckpointTable,  // A V2 checkpoint's index, or a V1 checkpoint.
  kCheckpointState,
  kNpy,
  kZip,
  kGzip,
  kPng,
  kJpeg,
  kOtherImage,
  kLfsPointer,
  kWebPage,
  kJson,
  kHdf5,
  kTfLite,
  kOnnx,
  kPickle,
  kTar,
  kPickledNpy,  // A .npy file of Python objects.
  kHeif,        // HEIC, AVIF and the other images in that container.
  kVideo,
  kMatlab,
  kEvents,  // TensorBoard's log.
};

FileKind kind_of(std::string_view bytes);

// Whether the start of `bytes` has none of the control characters that binary files have.
bool is_text(std::string_view bytes);
// Says what the file is in place of `wanted`, such as "a .npy file", and what to do about it.
[[noreturn]] void throw_wrong_kind(std::string_view bytes, std::string_view wanted);

}  // namespace kiln::io
