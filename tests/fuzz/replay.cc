// Stands in for libFuzzer: gives each file on the command line to the fuzzer, once. A crash, a
// sanitizer's report or an exception that escapes is a failure.
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* /*data*/, std::size_t size,
                                        std::size_t /*most*/) {
  return size;
}
// NOLINTEND(readability-identifier-naming)

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    std::cout << argv[i] << std::endl;
    std::ifstream file(argv[i], std::ios::binary);
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    if (bytes.empty()) return 1;
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
