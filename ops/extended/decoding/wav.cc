// DecodeWav and EncodeWav, for 16-bit PCM.
//
// A WAV file is a list of chunks, each with a name of four letters and a 32-bit size. The chunk
// "fmt " describes the audio, and "data" holds its frames: one sample for each channel.
#include "ops/extended/decoding/wav.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <string_view>

#include "kiln/ops/decoding.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr int kPcmFormat = 1;
constexpr int kSampleBytes = 2;
constexpr int kFormatBytes = 16;
constexpr int kWavHeaderBytes = 44;
constexpr float kFullScale = 32768;

// The little-endian number in `bytes`.
std::int64_t unsigned_in(std::string_view bytes) {
  std::int64_t number = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    number |= std::int64_t{static_cast<std::uint8_t>(bytes[i])} << (8 * i);
  }
  return number;
}

class WavReader {
 public:
  explicit WavReader(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  void skip(std::size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }
  std::string_view take(std::size_t count) {
    require(count <= rest_.size(), "Data too short: the WAV file needs ", count,
            " more bytes, but has ", rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  std::int64_t take_number(std::size_t bytes) { return unsigned_in(take(bytes)); }
  void expect(std::string_view name) {
    const std::string_view found = take(name.size());
    if (found != name) fail("Header mismatch: Expected ", name, " but found ", printable(found));
  }

 private:
  std::string_view rest_;
};

struct WavAudio {
  std::int64_t channels = 0;
  std::int64_t sample_rate = 0;
  std::string_view samples{};
};

WavAudio read_wav_format(WavReader& reader) {
  // Padding, and the metadata of Broadcast WAV.
  constexpr std::array<std::string_view, 8> kSkipped = {"JUNK", "bext", "iXML", "qlty",
                                                        "mext", "levl", "link", "axml"};
  for (std::string_view name = reader.take(4); name != "fmt "; name = reader.take(4)) {
    if (std::ranges::count(kSkipped, name) == 0) {
      fail("Unexpected field ", printable(name), " before the format of the WAV file");
    }
    reader.take(reader.take_number(4));
  }
  const std::int64_t size = reader.take_number(4);
  require(size == kFormatBytes || size == kFormatBytes + 2,
          "Bad format chunk size for WAV: Expected 16 or 18, but got ", size);
  const std::int64_t format = reader.take_number(2);
  require(format == kPcmFormat, "Bad audio format for WAV: Expected 1 (PCM), but got ", format);
  WavAudio audio;
  audio.channels = reader.take_number(2);
  require(audio.channels > 0, "Bad number of channels for WAV: Expected at least 1, but got 0");
  audio.sample_rate = reader.take_number(4);
  const std::int64_t bytes_a_second = reader.take_number(4);
  const std::int64_t frame_bytes = reader.take_number(2);
  const std::int64_t bits = reader.take_number(2);
  require(bits == 8 * kSampleBytes, "Can only read 16-bit WAV files, but received ", bits);
  require(frame_bytes == audio.channels * kSampleBytes,
          "Bad bytes per sample in WAV header: Expected ", audio.channels * kSampleBytes,
          " but got ", frame_bytes);
  require(bytes_a_second == frame_bytes * audio.sample_rate,
          "Bad bytes per second in WAV header: Expected ", frame_bytes * audio.sample_rate,
          " but got ", bytes_a_second);
  reader.skip(size - kFormatBytes);
  return audio;
}

WavAudio read_wav(std::string_view bytes) {
  WavReader reader(bytes);
  reader.expect("RIFF");
  reader.take(4);  // The file's size, which programs that stream leave wrong.
  reader.expect("WAVE");
  WavAudio audio = read_wav_format(reader);
  bool has_data = false;
  while (!reader.at_end()) {
    const std::string_view name = reader.take(4);
    const std::int64_t size = reader.take_number(4);
    require(size <= std::numeric_limits<std::int32_t>::max(), "a chunk of ", size,
            " bytes in the WAV file is past the limit of 2 GiB");
    if (name != "data") {
      reader.skip(size);
      continue;
    }
    require(!has_data, "More than one data chunk found in WAV");
    has_data = true;
    audio.samples = reader.take(size - (size % (audio.channels * kSampleBytes)));
  }
  require(has_data, "No data chunk found in WAV");
  return audio;
}

void infer_decode_wav(InferContext& context) {
  with_rank(context.shape(0), 0, "contents");
  Shape shape;
  for (const char* name : {"desired_samples", "desired_channels"}) {
    const std::int64_t size = context.attrs().get_int(name);
    require(size >= -1, name, " must be -1 or at least 0, not ", size);
    shape.push_back(size);
  }
  context.add_output(DType::kFloat32, shape);
  context.add_output(DType::kInt32, {});
}

Kernel prepare_decode_wav(PrepareContext& context) {
  return [desired = context.output_shape(0)](RunContext& run) {
    const WavAudio audio = read_wav(*run.input<std::string_view>(0));
    const std::int64_t stored_frames = std::ssize(audio.samples) / (audio.channels * kSampleBytes);
    const std::int64_t frames = desired[0] == kAny ? stored_frames : desired[0];
    const std::int64_t channels = desired[1] == kAny ? audio.channels : desired[1];
    if (!desired.is_fully_defined()) run.allocate_output(0, {frames, channels});
    auto* out = run.output<float>(0);
    for (std::int64_t frame = 0; frame < std::min(frames, stored_frames); ++frame) {
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const std::int64_t index = (frame * audio.channels) + std::min(channel, audio.channels - 1);
        const std::int64_t bits =
            unsigned_in(audio.samples.substr(index * kSampleBytes, kSampleBytes));
        *out++ = static_cast<float>(static_cast<std::int16_t>(bits)) / kFullScale;
      }
    }
    std::fill(out, run.output<float>(0) + (frames * channels), 0.0F);
    *run.output<std::int32_t>(1) = static_cast<std::int32_t>(audio.sample_rate);
  };
}

void infer_encode_wav(InferContext& context) {
  const Shape audio = with_rank(context.shape(0), 2, "audio");
  with_rank(context.shape(1), 0, "sample_rate");
  check_wav_shape(audio);
  context.add_output(DType::kString, {});
}

std::int64_t pcm_sample(float sample) {
  if (std::isnan(sample)) return 0;
  return static_cast<std::int64_t>(
      std::clamp(std::round(sample * kFullScale), -kFullScale, kFullScale - 1));
}

Kernel prepare_encode_wav(PrepareContext& context) {
  return
      [channels = context.shape(0)[1], count = context.shape(0).num_elements()](RunContext& run) {
        const std::int64_t sample_rate = *run.input<std::int32_t>(1);
        require(sample_rate > 0, "sample_rate must be in (0, 2^32), got: ", sample_rate);
        const std::span<char> file = run.keep_bytes(wav_file_bytes(count));
        write_wav(std::span(run.input<float>(0), count), channels, sample_rate, file);
        *run.output<std::string_view>(0) = {file.data(), file.size()};
      };
}

}  // namespace

void check_wav_shape(const Shape& audio) {
  require(audio[1] != 0 && audio[1] <= std::numeric_limits<std::uint16_t>::max(),
          "num_channels must be in (0, 2^16), got: ", audio[1]);
  constexpr std::int64_t kMostSamples =
      (std::numeric_limits<std::uint32_t>::max() - kWavHeaderBytes) / kSampleBytes;
  require(audio.num_elements() <= kMostSamples, "audio of shape ", audio,
          " is past the limit of 4 GiB for a WAV file");
}

std::size_t wav_file_bytes(std::int64_t samples) {
  return kWavHeaderBytes + (samples * kSampleBytes);
}

void write_wav(std::span<const float> samples, std::int64_t channels, std::int64_t sample_rate,
               std::span<char> file) {
  char* out = file.data();
  const auto put_text = [&](std::string_view text) { out = std::ranges::copy(text, out).out; };
  const auto put_number = [&](std::int64_t number, int bytes) {
    for (int i = 0; i < bytes; ++i) *out++ = static_cast<char>(number >> (8 * i));
  };
  put_text("RIFF");
  put_number(std::ssize(file) - 8, 4);
  put_text("WAVEfmt ");
  put_number(kFormatBytes, 4);
  put_number(kPcmFormat, 2);
  put_number(channels, 2);
  put_number(sample_rate, 4);
  put_number(sample_rate * channels * kSampleBytes, 4);
  put_number(channels * kSampleBytes, 2);
  put_number(8 * kSampleBytes, 2);
  put_text("data");
  put_number(std::ssize(samples) * kSampleBytes, 4);
  for (const float sample : samples) {
    put_number(pcm_sample(sample), kSampleBytes);
  }
}

void register_wav_ops(OpRegistry& registry) {
  registry.add({.name = "DecodeWav",
                .inputs = {input(DType::kString)},
                .attrs = {"desired_channels", "desired_samples"},
                .defaults = {{"desired_channels", -1}, {"desired_samples", -1}},
                .infer = infer_decode_wav,
                .prepare = prepare_decode_wav,
                .gradient = kNoGradient});
  registry.add({.name = "EncodeWav",
                .inputs = {input(DType::kFloat32), input(DType::kInt32)},
                .infer = infer_encode_wav,
                .prepare = prepare_encode_wav,
                .gradient = kNoGradient});
}

namespace ops {

DecodedWav decode_wav(const Operand& contents, const DecodeWavOptions& options, Location where) {
  const std::vector<Output> outputs = add_op("DecodeWav", {contents},
                                             {{"desired_channels", options.desired_channels},
                                              {"desired_samples", options.desired_samples}},
                                             options.name, where)
                                          .outputs();
  return {.audio = outputs[0], .sample_rate = outputs[1]};
}

Output encode_wav(const Operand& audio, const Operand& sample_rate, const OpOptions& options,
                  Location where) {
  return add_tensor("EncodeWav", {audio, sample_rate}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
