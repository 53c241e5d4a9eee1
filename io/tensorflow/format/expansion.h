// Two bytes of a file can stand for a message that takes a hundred in memory. These weigh a file
// before protobuf parses it, and throw ResourceExhaustedError if it is past a limit.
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
