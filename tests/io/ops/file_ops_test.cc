// The graph's own ops on files, in a session that allows them. tests/trust has the other sessions.
#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using Texts = std::vector<std::string>;

Tensor texts(const Texts& values) { return Tensor::of<std::string>({std::ssize(values)}, values); }
Tensor name_of(const Path& path) { return Tensor::scalar<std::string_view>(path.native()); }
Tensor numbers(const std::vector<float>& values) {
  return Tensor::of<float>({std::ssize(values)}, values);
}

std::string dtypes_attr(const std::vector<DType>& dtypes) {
  std::string list;
  for (const DType dtype : dtypes) list += "type: " + std::to_string(static_cast<int>(dtype)) + " ";
  return attr("dtypes", "list { " + list + "}");
}

class FileOps : public FolderTest {
 protected:
  // Runs one node on fed inputs.
  static std::vector<Tensor> run(const std::string& op, const std::vector<Tensor>& inputs,
                                 const std::string& attrs = "", bool is_allowed = true) {
    const Graph graph;
    Feeds feeds;
    Texts names;
    for (const Tensor& input : inputs) {
      feeds.push_back({ops::placeholder(graph, input.dtype(), input.shape()), input});
      names.push_back(feeds.back().tensor.name());
    }
    const std::string piece = node("op", op, names, attrs);
    extend_graph(graph, std::as_bytes(std::span(piece)));
    const Operation added = graph.get_operation_by_name("op");
    return Session(graph, {.allow_file_ops = is_allowed}).run(added.outputs(), feeds, {added});
  }

  static void save(const Path& prefix, const Texts& keys, const Texts& slices,
                   const std::vector<Tensor>& values) {
    std::vector<Tensor> inputs = {name_of(prefix), texts(keys), texts(slices)};
    std::vector<DType> dtypes;
    for (const Tensor& value : values) dtypes.push_back(inputs.emplace_back(value).dtype());
    run("SaveV2", inputs, dtypes_attr(dtypes));
  }

  static Tensor restore(const Path& prefix, const std::string& key, const std::string& slice = "",
                        DType dtype = DType::kFloat32) {
    return run("RestoreV2", {name_of(prefix), texts({key}), texts({slice})},
               dtypes_attr({dtype}))[0];
  }

  static void merge(const Texts& parts, const Path& merged, const std::string& attrs = "") {
    run("MergeV2Checkpoints", {texts(parts), name_of(merged)}, attrs);
  }

  Texts files() const {
    Texts names;
    for (const auto& entry : fs::recursive_directory_iterator(at(""))) {
      names.push_back(entry.path().lexically_relative(at("")));
    }
    std::ranges::sort(names);
    return names;
  }
};

TEST_F(FileOps, SaveAndRestoreNumbersAndStrings) {
  const Tensor half = numbers({1, 2}).converted(DType::kFloat16);
  save(at("model"), {"half", "words", "none"}, {"", "", ""}, {half, texts({"a", ""}), numbers({})});
  EXPECT_THAT(files(), ElementsAre("model.data-00000-of-00001", "model.index"));
  EXPECT_EQ(read_checkpoint(at("model")).at("none"), numbers({}));
  EXPECT_EQ(restore(at("model"), "half", "", DType::kFloat16), half);
  EXPECT_EQ(restore(at("model"), "words", "", DType::kString), texts({"a", ""}));
  EXPECT_EQ(restore("file://" + at("model").string(), "none"), numbers({}));
}

TEST_F(FileOps, RestoreOtherSlicesThanWereSaved) {
  save(at("model"), {"w", "w", "whole"}, {"2 5 -:0,2", "2 5 -:2,2", ""},
       {Tensor::of<float>({2, 2}, {0, 1, 5, 6}), Tensor::of<float>({2, 2}, {2, 3, 7, 8}),
        numbers({1, 2, 3})});
  EXPECT_EQ(restore(at("model"), "w", "2 5 -:1,2"), Tensor::of<float>({2, 2}, {1, 2, 6, 7}));
  EXPECT_EQ(restore(at("model"), "w", "2 5 1,1:3,1"), Tensor::of<float>({1, 1}, {8}));
  EXPECT_EQ(restore(at("model"), "whole", "3 1,2"), numbers({2, 3}));
  EXPECT_ERROR(InvalidArgumentError, restore(at("model"), "w"), "sufficient slices");
}

TEST_F(FileOps, RestoreFailsWithTensorFlowsCodes) {
  save(at("model"), {"w"}, {""}, {numbers({1, 2})});
  EXPECT_ERROR(NotFoundError, restore(at("model"), "v"), "Key v not found");
  EXPECT_ERROR(NotFoundError, restore(at("other"), "w"), "other");
  EXPECT_ERROR(NotFoundError, restore(at("no/folder"), "w"), "no/folder");
  EXPECT_ERROR(InvalidArgumentError, restore(at("model"), "w", "", DType::kInt32), "dtype");
  EXPECT_ERROR(InvalidArgumentError, restore(at("model"), "w", "3 0,1"), "shape stored");
  EXPECT_ERROR(InvalidArgumentError, restore(at("model"), "w", "2 x"), "bad slice");
  put(at("model.data-00000-of-00001"), "12345678");
  EXPECT_ERROR(DataLossError, restore(at("model"), "w"), "checksum");
}

TEST_F(FileOps, EveryRestoreOpReadsAShardedV1Checkpoint) {
  const Path folder = "io/tensorflow/checkpoint/fixtures/sharded_v1";
  const Tensor pattern =
      run("ShardedFilespec", {name_of(folder / "model-5"), Tensor::scalar(2)})[0];
  EXPECT_EQ(pattern, name_of(folder / "model-5-\?\?\?\?\?-of-00002"));
  const auto stored = read_checkpoint(folder);
  ASSERT_GE(stored.size(), 2);
  for (const auto& [key, value] : stored) {
    const std::string dt = attr("dt", "type: " + std::to_string(static_cast<int>(value.dtype())));
    EXPECT_EQ(restore(pattern.item<std::string>(), key, "", value.dtype()), value);
    EXPECT_EQ(run("Restore", {name_of(folder / "model-5-*"), name_of(key)}, dt)[0], value);
    EXPECT_EQ(run("RestoreSlice", {pattern, name_of(key), name_of("")}, dt)[0], value);
  }
}

TEST_F(FileOps, ASaveThatFailsLeavesTheOldCheckpoint) {
  const Tensor w = numbers({1, 2});
  save(at("new/model"), {"w"}, {""}, {w});
  const Texts before = files();
  const Path prefix = at("new/model");
  EXPECT_ERROR(NotFoundError, save(at("two/new/model"), {"w"}, {""}, {w}), "two/new");
  EXPECT_ERROR(InvalidArgumentError, save(prefix, {"v", "v"}, {"", "4 0,2"}, {w, w}), "duplicate");
  EXPECT_ERROR(InvalidArgumentError, save(prefix, {"v", "v"}, {"4 0,2", "5 2,2"}, {w, w}),
               "disagree");
  EXPECT_ERROR(InvalidArgumentError, save(prefix, {"v"}, {"4 0,3"}, {w}), "does not match");
  EXPECT_ERROR(InvalidArgumentError, save(prefix, {""}, {""}, {w}), "cannot be the name");
  EXPECT_ERROR(InvalidArgumentError, save(prefix, {"v"}, {""}, {w, w}), "2 tensors");
  EXPECT_ERROR(UnimplementedError, save("memory://model", {"w"}, {""}, {w}), "'memory'");
  EXPECT_EQ(files(), before);
  EXPECT_EQ(restore(prefix, "w"), w);
}

TEST_F(FileOps, MergeJoinsShardsAndDeletesThem) {
  Texts parts;
  for (const int shard : {0, 1}) {
    const std::vector<Tensor> inputs = {name_of(at("temp/part")), Tensor::scalar(shard),
                                        Tensor::scalar(2)};
    parts.push_back(run("ShardedFilename", inputs)[0].item<std::string>());
  }
  EXPECT_EQ(parts[1], at("temp/part-00001-of-00002"));
  save(parts[0], {"w", "a"}, {"3 0,1", ""}, {numbers({1}), texts({"text"})});
  EXPECT_ERROR(NotFoundError, merge(parts, at("model")), "part-00001-of-00002.index");
  save(parts[1], {"a"}, {""}, {numbers({2})});
  EXPECT_ERROR(InvalidArgumentError, merge(parts, at("model")), "Duplicate tensor keyed by 'a'");
  save(parts[1], {"w"}, {"3 1,2"}, {numbers({2, 3})});
  merge(parts, at("model"));
  EXPECT_THAT(files(), ElementsAre("model.data-00000-of-00001", "model.index"));
  EXPECT_EQ(restore(at("model"), "w"), numbers({1, 2, 3}));
  EXPECT_EQ(restore(at("model"), "a", "", DType::kString), texts({"text"}));
}

TEST_F(FileOps, MergeHonoursItsAttributesAndKeepsItsOwnResult) {
  save(at("temp/part"), {"w"}, {""}, {numbers({1})});
  merge({at("temp/part"), at("none")}, at("model"),
        attr("delete_old_dirs", "b: false") + attr("allow_missing_files", "b: true"));
  merge({at("./model")}, at("model"));
  EXPECT_THAT(files(), ElementsAre("model.data-00000-of-00001", "model.index", "temp"));
}

TEST_F(FileOps, WriteMatchAndReadFiles) {
  for (const char* name : {"a/b/2.txt", "a/b/.1.txt", "a/c/3.txt", "a/c/4.png"}) {
    run("WriteFile", {name_of(at(name)), name_of(name)});
  }
  EXPECT_EQ(run("MatchingFiles", {texts({at("a/*/*.txt"), at("none/*"), at("a")})})[0],
            texts({at("a"), at("a/b/.1.txt"), at("a/b/2.txt"), at("a/c/3.txt")}));
  EXPECT_EQ(run("MatchingFiles", {name_of("CMakeLists.t?t")})[0], texts({"./CMakeLists.txt"}));
  EXPECT_EQ(run("ReadFile", {name_of(at("a/c/4.png"))})[0], name_of("a/c/4.png"));
  EXPECT_ERROR(InvalidArgumentError, run("ReadFile", {name_of(at("a/c/4.png"))}, "", false),
               "allow_file_ops");
}

TEST_F(FileOps, AnAttributeThatKilnDoesNotKnowIsRefused) {
  EXPECT_ERROR(UnimplementedError,
               run("WriteFile", {name_of(at("a")), name_of("b")}, attr("append", "b: true")),
               "WriteFile");
  EXPECT_THAT(files(), IsEmpty());
}

TEST_F(FileOps, RunInATakenBranchOfAnImportedModel) {
  const std::string model =
      node("write", "Placeholder", {}, attr("dtype", "type: DT_BOOL")) +
      node("name", "Placeholder", {}, attr("dtype", "type: DT_STRING")) +
      node("if", "If", {"write", "name"},
           attr("then_branch", "func { name: 'yes' }") +
               attr("else_branch", "func { name: 'no' }")) +
      "library { function { signature { name: 'yes' input_arg { name: 'n' type: DT_STRING } } "
      "node_def { name: 'w' op: 'WriteFile' input: ['n', 'n'] } control_ret { key: 'w' value: 'w' "
      "} "
      "} function { signature { name: 'no' input_arg { name: 'n' type: DT_STRING } } } }";
  const Graph graph;
  const Model imported = import_model_from_bytes(graph, std::as_bytes(std::span(model)));
  const auto branch = [&](bool is_allowed, const Tensor& write) {
    Session(graph, {.allow_file_ops = is_allowed})
        .run(imported.operation("if"),
             {{imported.tensor("write"), write}, {imported.tensor("name"), name_of(at("a"))}});
  };
  branch(false, Tensor::scalar(false));
  branch(true, Tensor::scalar(false));
  EXPECT_ERROR(UnimplementedError, branch(false, Tensor::scalar(true)), "allow_file_ops");
  EXPECT_THAT(files(), IsEmpty());
  branch(true, Tensor::scalar(true));
  EXPECT_EQ(bytes_in(at("a")), at("a"));
}

TEST_F(FileOps, AModelsOwnSaverRunsAndStaysInItsExport) {
  const Graph graph;
  const Model model = import_model(graph, fixture("sharded/model.meta"));
  const Output name = model.tensor("save/Const");
  Session session(graph, {.allow_file_ops = true});
  EXPECT_ERROR(FailedPreconditionError,
               session.run(model.tensor("save/Identity"), {{name, name_of(at("model"))}}),
               "uninitialized");
  EXPECT_ERROR(InvalidArgumentError,
               session.run(model.operation("save/restore_all"), {{name, numbers({1})}}),
               "Cannot feed");
  session.run(model.operation("save/restore_all"), {{name, name_of(fixture("sharded/model"))}});
  session.run(model.tensor("save/Identity"), {{name, name_of(at("model"))}});
  EXPECT_EQ(read_checkpoint(at("model")), read_checkpoint(fixture("sharded/model")));

  export_graph_def(graph, at("graph.pb"));
  const Graph again;
  const Operation save = import_model(again, at("graph.pb")).operation("save/SaveV2");
  EXPECT_TRUE(is_file_op(save));
  EXPECT_FALSE(save.runnable());
  EXPECT_FALSE(is_file_op(name.op()));
}

}  // namespace
}  // namespace kiln::test
