// Protobuf messages in files, binary or text.
#pragma once

#include <google/protobuf/message.h>

#include <string_view>

#include "io/files/file.h"

namespace kiln::io {

// These throw DataLossError. Fields that Kiln does not know are kept from binary, skipped in text.
void parse_binary(std::string_view bytes, google::protobuf::Message& message);
void parse_text(std::string_view text, google::protobuf::Message& message);

void write_message(OutputFile& out, const google::protobuf::Message& message, bool as_text);
// Writes a whole file, atomically, and names it in any error.
void write_message_file(const Path& path, const google::protobuf::Message& message, bool as_text);

}  // namespace kiln::io
