// Every dtype in every kind of file, against what TensorFlow and NumPy wrote.
#include <complex>
#include <string>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "runtime/tensor/dtype_set.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using DTypesInFiles = FolderTest;

Path dtype_fixture(const Path& name) { return "io/dtypes/fixtures" / name; }

Tensor words() { return Tensor::of<std::string>({3}, {"kiln", "", "na\u00efve \U0001f525"}); }

// What make_fixtures.py writes, by the dtype's name.
NamedTensors of_every_dtype() {
  const Tensor real = Tensor::of<int>({3}, {1, 0, 96});
  const Tensor complex = Tensor::of<std::complex<float>>({3}, {1, 0, {96, -2}});
  NamedTensors tensors = {{"string", words()}};
  for (DTypeSet rest = kPlainBytes.without(DType::kBool); rest.size() > 0;) {
    const DType dtype = rest.first();
    tensors[to_string(dtype)] = (is_complex(dtype) ? complex : real).converted(dtype);
    rest = rest.without(dtype);
  }
  return tensors;
}

TEST_F(DTypesInFiles, ComeFromNumPyAsTheyAreOnRequest) {
  NamedTensors expected = of_every_dtype();
  expected.erase("bfloat16");
  expected["unicode"] = expected["big_unicode"] = words();
  expected["big_complex"] = expected["complex64"];
  EXPECT_EQ(read_npz(dtype_fixture("arrays.npz"), {.keep_dtypes = true}), expected);
}

TEST_F(DTypesInFiles, GoToNumPyInTheNearestDTypeThatItHas) {
  for (const auto& [name, tensor] : of_every_dtype()) {
    write_npy(at("a.npy"), tensor);
    const Tensor read = read_npy(at("a.npy"), {.keep_dtype = true});
    EXPECT_EQ(read.converted(tensor.dtype()), tensor);
    EXPECT_EQ(read.dtype() == tensor.dtype(), name != "bfloat16" && name[0] != 'q') << name;
  }
  write_npy(at("a.npy"), Tensor::scalar<std::uint16_t>(7));
  EXPECT_EQ(read_npy(at("a.npy")), Tensor::scalar(7));
  write_npy(at("a.npy"), Tensor::scalar(UINT64_MAX));
  EXPECT_ERROR(InvalidArgumentError, read_npy(at("a.npy")), "a.npy", "does not fit int64");
}

TEST_F(DTypesInFiles, AreConstantsInBothFormsAndExportAgain) {
  const Graph graph;
  import_model(graph, dtype_fixture("constants.pb"));
  export_graph_def(graph, at("again.pb"));
  const Graph again;
  const Model model = import_model(again, at("again.pb"));
  Session session(again);
  for (const auto& [name, tensor] : of_every_dtype()) {
    EXPECT_EQ(session.run(model.tensor(name)), tensor);
    EXPECT_EQ(session.run(model.tensor("listed/" + name)), tensor);
  }
}

TEST_F(DTypesInFiles, ComeFromACheckpointOnRequest) {
  NamedTensors expected = of_every_dtype();
  expected["sliced"] = words();
  EXPECT_EQ(read_whole_checkpoint(dtype_fixture("model")), expected);
  std::erase_if(expected, [](const auto& entry) {
    return !kNumbers.without(DType::kUInt64).contains(entry.second.dtype());
  });
  EXPECT_EQ(read_checkpoint(dtype_fixture("model")), expected);
}

TEST_F(DTypesInFiles, AreRestoredAndSavedAsVariables) {
  const Graph graph;
  for (const auto& [name, tensor] : of_every_dtype()) {
    ops::variable(ops::constant(graph, Tensor(tensor.dtype(), {3})), {.name = name});
  }
  Session session(graph);
  const Saver saver(graph);
  saver.restore(session, dtype_fixture("model"));
  EXPECT_EQ(read_whole_checkpoint(saver.save(session, at("saved"))), of_every_dtype());
}

TEST_F(DTypesInFiles, DamagedStringsInACheckpointAreRefused) {
  const Graph graph;
  ops::variable(ops::constant(graph, words()), {.name = "words"});
  Session session(graph);
  session.initialize();
  Saver(graph).save(session, at("saved"));
  const Path data = at("saved.data-00000-of-00001");
  const std::string whole = bytes_in(data);
  for (const std::size_t index : {std::size_t{0}, std::size_t{2}, whole.size() - 1}) {
    std::string damaged = whole;
    damaged[index] = static_cast<char>(~damaged[index]);
    put(data, damaged);
    EXPECT_ERROR(DataLossError, read_whole_checkpoint(at("saved")), "saved.data");
  }
}

}  // namespace
}  // namespace kiln::test
