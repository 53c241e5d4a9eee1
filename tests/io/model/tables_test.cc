// Look-up tables in sessions, checkpoints and models. make_table_fixtures.py writes the fixtures,
// and prints the results that are expected here.
#include <map>
#include <random>
#include <thread>

#include "kiln/extended.h"
#include "kiln/io.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Tensor int64s(const std::vector<std::int64_t>& values) {
  return Tensor::of<std::int64_t>({std::ssize(values)}, values);
}
Tensor texts(const std::vector<std::string>& values) {
  return Tensor::of<std::string>({std::ssize(values)}, values);
}
Tensor some_words() { return texts({"kiln", "wheel", "clay"}); }
Path table_fixture(const char* name) { return Path("io/model/fixtures") / name; }

// A model in a finalized graph, and a session that has not restored it.
struct TableModel {
  explicit TableModel(const Path& path, const ImportOptions& options = {})
      : model(import_model(graph, path, options)), session(graph) {
    graph.set_warning_handler([this](const std::string& text) { warnings.push_back(text); });
  }

  TableModel& restored() {
    model.restore(session);
    return *this;
  }
  Tensor call(const char* output, const char* signature = "serving_default") {
    const Signature found = model.signature(signature);
    return session.run(found.outputs.at(output), {{found.inputs.at("words"), some_words()}});
  }

  Graph graph;
  Model model;
  Session session;
  std::vector<std::string> warnings;
};

// A mutable table of strings, with nodes for all that can be done to it.
struct Dictionary {
  Dictionary() { graph.finalize(); }

  Graph graph;
  LookupTable table = ops::mutable_hash_table(graph, DType::kString, DType::kString,
                                              Tensor::scalar("?"), {.name = "words"});
  Output keys = ops::placeholder(graph, DType::kString, {kAny}, {.name = "keys"});
  Output values = ops::placeholder(graph, DType::kString, {kAny});
  Operation insert = ops::lookup_table_insert(table, keys, values);
  Operation remove = ops::lookup_table_remove(table, keys);
  Output found = ops::lookup_table_find(table, keys, {.name = "found"});
  Output size = ops::lookup_table_size(table);
};

class Tables : public FolderTest {
 protected:
  Path copy_of_model(const char* name) const {
    fs::copy(table_fixture(name), at(name), fs::copy_options::recursive);
    return at(name);
  }
};

TEST_F(Tables, AgreeWithAMapThroughRandomWrites) {
  const Dictionary words;
  Session session(words.graph);
  std::map<std::string, std::string> expected;
  std::vector<std::string> all_keys;
  for (int i = 0; i < 200; ++i) all_keys.push_back(std::to_string(i));
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const bool removes = random() % 3 == 0;
    std::vector<std::string> keys;
    std::vector<std::string> values;
    for (int i = 0; i < 8; ++i) {
      keys.push_back(all_keys[random() % all_keys.size()]);
      values.emplace_back(random() % 20, 'a');
      expected[keys.back()] = values.back();
      if (removes) expected.erase(keys.back());
    }
    session.run(removes ? words.remove : words.insert,
                {{words.keys, texts(keys)}, {words.values, texts(values)}});
    values.clear();
    for (const std::string& key : all_keys) {
      values.push_back(expected.contains(key) ? expected[key] : "?");
    }
    ASSERT_EQ(session.run(words.found, {{words.keys, texts(all_keys)}}), texts(values)) << round;
    ASSERT_EQ(session.run(words.size).item<std::int64_t>(), std::ssize(expected));
  }
  EXPECT_LT(session.memory().variables, 32'000) << "replaced strings were kept";
  EXPECT_GT(session.memory().variables, 32 * expected.size());
  EXPECT_EQ(Session(words.graph).run(words.size).item<std::int64_t>(), 0);
}

TEST_F(Tables, AReaderSeesAllOfAnInsertOrNone) {
  const Dictionary words;
  Session session(words.graph);
  std::thread writer([&] {
    for (int i = 0; i < 300; ++i) {
      const std::string value = std::to_string(i);
      session.run(words.insert, {{words.keys, texts({"a", value, "b"})},
                                 {words.values, texts({value, "", value})}});
    }
  });
  for (int i = 0; i < 300; ++i) {
    const auto found =
        session.run(words.found, {{words.keys, texts({"a", "b"})}}).values<std::string_view>();
    EXPECT_EQ(found[0], found[1]);
  }
  writer.join();
}

TEST_F(Tables, CountTowardsTheMemoryLimit) {
  const Dictionary words;
  Session session(words.graph, {.memory_limit = 1 << 20});
  const auto fill = [&] {
    for (int i = 0; i < 100; ++i) {
      session.run(words.insert, {{words.keys, texts({std::to_string(i)})},
                                 {words.values, texts({std::string(1 << 15, 'x')})}});
    }
  };
  EXPECT_ERROR(ResourceExhaustedError, fill(), "memory limit");
  EXPECT_GT(session.run(words.size).item<std::int64_t>(), 4);
}

TEST_F(Tables, AreNeitherTensorsNorVariables) {
  const Dictionary words;
  Session session(words.graph);
  EXPECT_FALSE(words.table.handle.op().is_variable());
  EXPECT_ERROR(InvalidArgumentError, session.run(words.table.handle), "look-up table");
  EXPECT_ERROR(InvalidArgumentError, session.read(Variable(words.table.handle)), "look-up table");
}

TEST_F(Tables, AreSavedAndFrozenWithTheirEntries) {
  const Dictionary words;
  Session session(words.graph);
  session.run(words.insert, {{words.keys, texts({"clay"})}, {words.values, texts({"soft"})}});
  const Tensor wanted = texts({"?", "?", "soft"});
  const Path prefix = Saver(words.graph).save(session, at("model"));
  export_frozen_graph(session, {words.found}, at("frozen.pb"));

  Session other(words.graph);
  Saver(words.graph).restore(other, prefix);
  EXPECT_EQ(other.run(words.found, {{words.keys, some_words()}}), wanted);
  const auto found_in = [](TableModel& loaded) {
    return loaded.session.run(loaded.model.tensor("found"),
                              {{loaded.model.tensor("keys"), some_words()}});
  };
  EXPECT_EQ(found_in(TableModel(prefix).restored()), wanted);
  TableModel frozen(at("frozen.pb"));
  for (int run = 0; run < 2; ++run) EXPECT_EQ(found_in(frozen), wanted);
}

TEST_F(Tables, OfAGraphDefAreFilledByInitAllTables) {
  const Graph graph;
  put(at("words.txt"), "clay\r\nkiln\r\n");
  const LookupTable table = ops::static_hash_table_from_file(graph, at("words.txt"), -1);
  const Output found = ops::lookup_table_find(table, some_words(), {.name = "found"});
  ops::tables_initializer(graph);
  Session session(graph);
  EXPECT_ERROR(FailedPreconditionError, session.run(found), "Table not initialized.");
  session.initialize();
  EXPECT_EQ(session.run(found), int64s({1, -1, 0}));

  export_graph_def(graph, at("model.pb"));
  TableModel loaded(at("model.pb"));
  EXPECT_EQ(loaded.restored().session.run(loaded.model.tensor("found")), int64s({1, -1, 0}));
  fs::create_directory(at("inner"));
  export_graph_def(graph, at("inner/model.pb"));
  EXPECT_THAT(TableModel(at("inner/model.pb")).restored().warnings,
              ElementsAre(HasSubstr("outside the model's folder")));
}

void expect_first_models_results(TableModel& loaded) {
  EXPECT_EQ(loaded.call("ids"), int64s({2, -1, 0}));
  EXPECT_EQ(loaded.call("counts"), int64s({30, 0, 40}));
  EXPECT_EQ(loaded.call("dense"), int64s({20, 0, 0}));
  EXPECT_EQ(loaded.call("branch"), int64s({0, 9, 5}));
  EXPECT_EQ(loaded.call("loop"), int64s({5, 9, 7}));
  EXPECT_THAT(loaded.warnings, IsEmpty());
}

TEST_F(Tables, OfTensorFlow1) {
  TableModel loaded(table_fixture("tables_1"), {.prefix = "inner"});
  const std::size_t nodes = loaded.graph.node_count();
  expect_first_models_results(loaded.restored());
  expect_first_models_results(loaded.restored());
  EXPECT_EQ(loaded.graph.node_count(), nodes);

  const Signature call = loaded.model.signature();
  std::vector<Output> outputs;
  for (const auto& [name, output] : call.outputs) outputs.push_back(output);
  export_frozen_graph(loaded.session, outputs, at("frozen.pb"));
  TableModel frozen(at("frozen.pb"));
  for (const auto& [name, output] : call.outputs) {
    EXPECT_EQ(frozen.session.run(frozen.model.tensor(output.name()),
                                 {{frozen.model.tensor("inner/words"), some_words()}}),
              loaded.call(name.c_str()));
  }
}

TEST_F(Tables, OfTensorFlow2) {
  const Path folder = copy_of_model("tables_2");
  TableModel loaded(folder);
  EXPECT_EQ(loaded.restored().call("ids"), int64s({3, 0, 1}));
  EXPECT_EQ(loaded.call("labels"), texts({"hot", "?", "soft"}));
  EXPECT_EQ(loaded.call("counts"), int64s({30, 0, 40}));
  EXPECT_EQ(loaded.call("counts", "train"), int64s({50, 20, 60}));
  Saver(loaded.graph).save(loaded.session, folder / "variables/variables");
  EXPECT_EQ(TableModel(folder).restored().call("counts"), int64s({50, 20, 60}));
  EXPECT_THAT(loaded.warnings, IsEmpty());
}

TEST_F(Tables, OfAModelWithoutSignatures) {
  TableModel loaded(table_fixture("callable"));
  EXPECT_THAT(loaded.model.signature_names(), ElementsAre("__call__"));
  EXPECT_EQ(loaded.model.signature().inputs.at("words").shape(), Shape{kAny});
  EXPECT_EQ(loaded.restored().call("ids"), int64s({3, 0, 1}));
  EXPECT_EQ(loaded.call("labels", "__call__"), texts({"hot", "?", "soft"}));
  EXPECT_EQ(loaded.call("counts"), int64s({30, 0, 40}));
}

TEST_F(Tables, AMissingAssetStopsOnlyWhatNeedsIt) {
  const Path folder = copy_of_model("tables_2");
  fs::rename(folder / "assets", at("elsewhere"));
  TableModel loaded(folder);
  EXPECT_THAT(loaded.restored().warnings, ElementsAre(HasSubstr("vocabulary.txt' is missing")));
  EXPECT_EQ(loaded.call("counts"), int64s({30, 0, 40}));
  EXPECT_ERROR(FailedPreconditionError, loaded.call("ids"), "Table not initialized.");
  EXPECT_EQ(TableModel(folder, {.assets_folder = at("elsewhere")}).restored().call("ids"),
            int64s({3, 0, 1}));
}

TEST_F(Tables, AnAssetCannotLeadOutOfItsFolder) {
  const Path folder = copy_of_model("tables_1");
  const std::string model = bytes_in(folder / "saved_model.pb");
  fs::rename(folder / "assets/vocabulary.txt", at("secr.txt"));
  fs::create_symlink(at("secr.txt"), folder / "assets/vocabulary.txt");
  EXPECT_ERROR(InvalidArgumentError, TableModel(folder).restored(), "a link to a file outside");

  std::string escaping = model;  // The two names are equally long, so the file stays valid.
  for (std::size_t at = 0; (at = escaping.find("vocabulary.txt", at)) != std::string::npos;) {
    escaping.replace(at, 14, "../../secr.txt");
  }
  put(folder / "saved_model.pb", escaping);
  EXPECT_ERROR(InvalidArgumentError, TableModel(folder).restored(), "outside the model's folder");

  const Graph graph;
  const Model in_memory = import_model_from_bytes(graph, std::as_bytes(std::span(model)));
  Session session(graph);
  EXPECT_ERROR(InvalidArgumentError, in_memory.run_init_op(session), "assets_folder");
}

TEST_F(Tables, AssetsMayBeLinksOfACache) {
  const Path folder = copy_of_model("tables_1");
  const auto move_and_link = [&](const Path& name, const Path& real) {
    fs::create_directories(real.parent_path());
    fs::rename(fs::canonical(folder / name), real);
    fs::remove(folder / name);
    fs::create_symlink(real, folder / name);
  };
  move_and_link("saved_model.pb", at("blobs/1f"));
  move_and_link("assets/vocabulary.txt", at("blobs/2e"));
  expect_first_models_results(TableModel(folder).restored());
  move_and_link("saved_model.pb", at("source/saved_model.pb"));
  EXPECT_THROW(TableModel(folder).restored(), InvalidArgumentError);
  move_and_link("assets/vocabulary.txt", at("source/assets/vocabulary.txt"));
  expect_first_models_results(TableModel(folder).restored());
}

TEST_F(Tables, AreSharedByNameOnly) {
  const auto table = [](const char* name, const std::string& sharing) {
    return node(name, "MutableHashTableV2", {},
                attr("key_dtype", "type: DT_INT64") + attr("value_dtype", "type: DT_INT64") +
                    sharing) +
           node(std::string(name) + "_size", "LookupTableSizeV2", {name}, "");
  };
  TableModel loaded(
      put(at("model.pbtxt"), table("a", attr("use_node_name_sharing", "b: true")) +
                                 table("b", attr("shared_name", "s: 'a'")) + table("c", "") +
                                 table("d", attr("shared_name", "s: 'c'")) +
                                 constant("one", "int64_val: 1", "DT_INT64") +
                                 node("into_a", "LookupTableInsertV2", {"a", "one", "one"}, "") +
                                 node("into_c", "LookupTableInsertV2", {"c", "one", "one"}, "")));
  loaded.session.run(Targets{loaded.model.operation("into_a"), loaded.model.operation("into_c")});
  EXPECT_EQ(loaded.session.run(loaded.model.tensor("b_size")).item<std::int64_t>(), 1);
  EXPECT_EQ(loaded.session.run(loaded.model.tensor("d_size")).item<std::int64_t>(), 0);
}

using ImportedModels = Tables;

TEST_F(ImportedModels, HaveListsAsConstants) {
  TableModel loaded(table_fixture("folded_list.pb"));
  EXPECT_EQ(loaded.session.run(loaded.model.tensor("y"),
                               {{loaded.model.tensor("x"), Tensor::of<float>({2}, {6, 7})}}),
            Tensor::of<float>({4, 2}, {0, 0, 4, 5, 0, 0, 6, 7}));
}

TEST_F(ImportedModels, ListMissingOpsBeforeABadFeed) {
  TableModel loaded(put(at("model.pbtxt"), placeholder("x") + node("y", "NoSuchOp", {"x"})));
  for (const Tensor& bad : {some_words(), Tensor::of<float>({1}, {0})}) {
    EXPECT_ERROR(UnimplementedError,
                 loaded.session.run(loaded.model.tensor("y"), {{loaded.model.tensor("x"), bad}}),
                 "NoSuchOp");
  }
}

}  // namespace
}  // namespace kiln::test
