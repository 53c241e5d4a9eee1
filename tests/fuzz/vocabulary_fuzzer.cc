// The first four bytes choose the format, and the rest is the vocabulary.
#include <array>

#include "kiln/io/vocabulary.h"
#include "kiln/session.h"
#include "tests/fuzz/fuzzer.h"

KILN_FUZZER(bytes) {
  using kiln::DType;
  constexpr std::size_t kFormatBytes = 4;
  if (bytes.size() < kFormatBytes) return;
  constexpr std::array kDTypes = {DType::kString, DType::kInt64, DType::kInt32, DType::kFloat32,
                                  DType::kFloat64};
  const auto byte = [&](int index) { return static_cast<std::uint8_t>(bytes[index]); };
  const kiln::ops::TextFileOptions format{.key_dtype = kDTypes[byte(0) % 3],
                                          .key_index = (byte(0) / 3 % 5) - 2,
                                          .value_dtype = kDTypes[byte(1) % 5],
                                          .value_index = (byte(1) / 5 % 5) - 2,
                                          .vocab_size = byte(2) < 128 ? -1 : byte(2) - 128,
                                          .delimiter = bytes[3],
                                          .offset = byte(2) % 2 == 0 ? 0 : INT64_MAX};
  const auto file = kiln::fuzzing::put("vocabulary.txt", bytes.substr(kFormatBytes));
  kiln::fuzzing::attempt([&] {
    const kiln::Graph graph;
    const kiln::LookupTable table = kiln::ops::static_hash_table_from_file(
        graph, file, kiln::Tensor(format.value_dtype, {}), format);
    const kiln::TableEntries entries = kiln::ops::lookup_table_export(table);
    const kiln::Output found = kiln::ops::lookup_table_find(table, entries.keys);
    kiln::Session session(graph, {.threads = 1});
    session.initialize();
    if (session.run(found) != session.run(entries.values)) {
      throw kiln::InternalError("the table does not find its own keys");
    }
  });
}
