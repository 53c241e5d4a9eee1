// DecodeWav, and EncodeWav on what it gives.
#include "kiln/ops/decoding.h"
#include "tests/fuzz/op_fuzzer.h"

namespace kiln::fuzzing {
namespace {

Output build(OpInput& input) {
  const ops::DecodedWav wav = ops::decode_wav(
      input.scalar(),
      {.desired_channels = input.number(-1, 4), .desired_samples = input.number(-1, 254)});
  return input.flag() ? ops::encode_wav(wav.audio, wav.sample_rate) : wav.audio;
}

}  // namespace
}  // namespace kiln::fuzzing

KILN_FUZZER(bytes) { kiln::fuzzing::fuzz_op(bytes, kiln::fuzzing::build); }
