#include "io/tensorflow/format/proto_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <exception>
#include <string>

#include "io/tensorflow/format/expansion.h"
#include "runtime/base/stack.h"

namespace kiln::io {
namespace {

namespace pb = google::protobuf;

constexpr int kMaxNesting = 100;

// The text parser recurses with large frames, so a small stack lowers its limit.
int text_nesting_limit() {
  constexpr std::size_t kBytesPerLevel = 2048;
  constexpr std::size_t kLevelsInReserve = 12;
  return static_cast<int>(
      std::min<std::size_t>(kMaxNesting, kLevelsInReserve + (spare_stack() / kBytesPerLevel)));
}

// Keeps the first error of the text parser, which would otherwise print them all.
class FirstError : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view cause) override {
#else
  void AddError(int line, int column, const std::string& cause) override {
#endif
    if (!text_.empty()) return;
    text_ = cat("line ", line + 1, ", column ", column + 1, ": ", printable(cause.substr(0, 200)));
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Passes protobuf's output to a file. Its serializer is not written for exceptions, so this keeps
// one until rethrow().
class FileSink : public pb::io::CopyingOutputStream {
 public:
  explicit FileSink(OutputFile& out) : out_(out) {}

  bool Write(const void* bytes, int size) override {
    try {
      out_.write({static_cast<const char*>(bytes), static_cast<std::size_t>(size)});
    } catch (...) {
      error_ = std::current_exception();
    }
    return !error_;
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  OutputFile& out_;
  std::exception_ptr error_;
};

int checked_size(std::size_t bytes) {
  if (bytes > kMaxFileBytes) {
    throw ResourceExhaustedError(
        cat("the model takes ", format_bytes(bytes), ", which is past the limit of 2 GiB"));
  }
  return static_cast<int>(bytes);
}

// Whether the text's brackets go `depth` deep. Unlike the parser, the tokenizer does not recurse.
bool nests_as_deep_as(std::string_view text, int depth) {
  FirstError ignored;
  pb::io::ArrayInputStream stream(text.data(), checked_size(text.size()));
  pb::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  int open = 0;
  while (open < depth && tokens.Next()) {
    const std::string& token = tokens.current().text;
    if (token == "{" || token == "<" || token == "[") ++open;
    if (token == "}" || token == ">" || token == "]") --open;
  }
  return open >= depth;
}

}  // namespace

void parse_binary(std::string_view bytes, pb::Message& message) {
  const int size = checked_size(bytes.size());
  check_binary_expansion(bytes, *message.GetDescriptor());
  require_intact(message.ParseFromArray(bytes.data(), size), "it does not parse as a ",
                 std::string(message.GetDescriptor()->name()));
}

void parse_text(std::string_view text, pb::Message& message) {
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  const int nesting_limit = text_nesting_limit();
  parser.SetRecursionLimit(nesting_limit);
  pb::io::ArrayInputStream stream(text.data(), checked_size(text.size()));
  check_text_expansion(text);
  const bool parsed = parser.Parse(&stream, &message);
  if (!parsed && nesting_limit < kMaxNesting && nests_as_deep_as(text, nesting_limit)) {
    throw_stack_too_small("parse messages that are nested this deep");
  }
  require_intact(parsed && error.text().empty(), error.text());
}

void write_message(OutputFile& out, const pb::Message& message, bool as_text) {
  checked_size(message.ByteSizeLong());
  FileSink sink(out);
  pb::io::CopyingOutputStreamAdaptor stream(&sink);
  pb::TextFormat::Printer printer;
  printer.SetHideUnknownFields(true);
  const bool written =
      (as_text ? printer.Print(message, &stream) : message.SerializeToZeroCopyStream(&stream)) &&
      stream.Flush();
  sink.rethrow();
  if (!written) throw InternalError("protobuf could not write the message");
}

void write_message_file(const Path& path, const pb::Message& message, bool as_text) {
  about_file(path, [&] {
    AtomicFile file(path);
    write_message(file.out(), message, as_text);
    file.commit();
  });
}

}  // namespace kiln::io
