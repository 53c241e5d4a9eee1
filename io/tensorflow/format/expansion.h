// Estimating what a message will take in memory, before protobuf parses it. Two bytes of a file can
// stand for an empty message that takes a hundred: 60 MB of "\x2a\x00" inside a node would parse to
// 30 million attributes and several gigabytes. These throw ResourceExhaustedError past a limit.
#pragma once

#include <string_view>

namespace google::protobuf {
class Descriptor;
}  // namespace google::protobuf

namespace kiln::io {

// Damage is left for the parser to report.
void check_binary_expansion(std::string_view bytes, const google::protobuf::Descriptor& type);
void check_text_expansion(std::string_view text);

}  // namespace kiln::io
