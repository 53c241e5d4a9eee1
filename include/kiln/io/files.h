/// \file
/// Files that a user names on a command line, whose kind a program does not know in advance.
#pragma once

#include <filesystem>
#include <string_view>

#include "kiln/handles.h"
#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln {

/// A value for `tensor` from a .npy, PNG or JPEG file, which may be a pipe. It is converted to the
/// tensor's dtype. An image is turned upright, gets the tensor's channels, and gets a batch of one
/// if the tensor has room for it. For a tensor of strings, any file but a .npy is one string: its
/// bytes. Throws InvalidArgumentError if the shape does not fit, or if the
/// conversion would drop a fraction or overflow.
Tensor read_feed(const std::filesystem::path& file, const Output& tensor);

/// Writes a file as Kiln writes its own: whole or not at all, and with the permissions of the file
/// that it replaces. A device or a FIFO, such as /dev/stdout, is written through.
void write_whole_file(const std::filesystem::path& file, std::string_view bytes);

}  // namespace kiln

#pragma GCC visibility pop
