#include "kiln/io/npy.h"
#include "tests/fuzz/fuzzer.h"

KILN_FUZZER(bytes) {
  const kiln::ReadNpzOptions quiet = {.on_warning = [](const std::string& /*message*/) {}};
  kiln::fuzzing::attempt([&] { kiln::read_npz(kiln::fuzzing::put("array.npz", bytes), quiet); });
}
