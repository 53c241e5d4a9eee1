#include "kiln/io/npy.h"
#include "tests/fuzz/fuzzer.h"

KILN_FUZZER(bytes) {
  kiln::fuzzing::attempt([&] { kiln::read_npy(kiln::fuzzing::put("array.npy", bytes)); });
}
