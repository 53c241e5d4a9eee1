// The C API, through its shared library.
#include <array>
#include <memory>
#include <span>

#include "kiln/c.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/allocations.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CApi : public FolderTest {
 protected:
  ~CApi() override {
    EXPECT_EQ(error, nullptr) << kiln_error_message(error);
    kiln_error_destroy(error);
  }

  // Frees the handle as the test ends. That is in the order they were made, as the API allows.
  template <class Handle>
  Handle* own(Handle* handle, void (*destroy)(Handle*)) {
    owned_.emplace_back(handle, destroy);
    return handle;
  }
  std::vector<std::string> listed(kiln_names_t* names) {
    own(names, kiln_names_destroy);
    std::vector<std::string> all;
    while (const char* name = kiln_names_at(names, all.size())) all.emplace_back(name);
    EXPECT_EQ(all.size(), kiln_names_count(names));
    return all;
  }
  void expect_error(kiln_code_t code, const std::string& text) {
    EXPECT_EQ(kiln_error_code(error), code);
    EXPECT_THAT(kiln_error_message(error), HasSubstr(text));
    kiln_error_destroy(std::exchange(error, nullptr));
  }
  kiln_code_t extend(const std::string& text, const std::vector<kiln_node_line_t>& lines = {}) {
    return kiln_graph_extend(graph, text.data(), text.size(), lines.data(), lines.size(),
                             std::string("front.py").c_str(), 1, &error);
  }
  kiln_session_t* new_session(const kiln_session_options_t* options = nullptr) {
    return own(kiln_session_create(graph, options, KILN_HERE, &error), kiln_session_destroy);
  }
  kiln_model_t* import(const kiln_import_options_t* options = nullptr) {
    return own(
        kiln_import_model(graph, fixture("saved_model_2").c_str(), options, KILN_HERE, &error),
        kiln_model_destroy);
  }
  kiln_tensor_t* floats(const kiln_shape_t& shape, const std::vector<float>& values) {
    return own(kiln_tensor_create(KILN_FLOAT32, &shape, values.data(), values.size() * 4, &error),
               kiln_tensor_destroy);
  }
  std::vector<float> values_of(kiln_tensor_t* tensor) {
    const auto* first =
        static_cast<const float*>(kiln_tensor_data(own(tensor, kiln_tensor_destroy)));
    return {first, first + kiln_tensor_count(tensor)};
  }

 private:
  std::vector<std::shared_ptr<void>> owned_;

 protected:
  kiln_error_t* error = nullptr;
  kiln_graph_t* graph = own(kiln_graph_create(&error), kiln_graph_destroy);
};

TEST_F(CApi, ServesASignatureFromTheCallersBuffers) {
  kiln_import_options_t* options =
      own(kiln_import_options_create(&error), kiln_import_options_destroy);
  kiln_import_options_set_prefix(options, "net", &error);
  kiln_import_options_add_tag(options, "serve", &error);
  const kiln_model_t* model = import(options);
  EXPECT_THAT(listed(kiln_model_signatures(model, &error)), ElementsAre("serving_default"));
  EXPECT_THAT(listed(kiln_model_inputs(model, nullptr, &error)), ElementsAre("features"));
  const char* input = own(kiln_model_input(model, nullptr, "features", &error), kiln_free);
  const char* output = own(kiln_model_output(model, nullptr, "scores", &error), kiln_free);
  EXPECT_STREQ(own(kiln_model_tensor(model, "w", &error), kiln_free), "net/w:0");
  kiln_dtype_t dtype = 0;
  kiln_shape_t shape = {};
  kiln_graph_tensor_info(graph, input, &dtype, &shape, &error);
  EXPECT_EQ(dtype, KILN_FLOAT32);
  EXPECT_THAT(std::span(shape.dims, shape.rank), ElementsAre(-1, 4));

  kiln_session_t* session = new_session();
  kiln_model_restore(model, session, &error);
  const kiln_step_spec_t spec = {&input, 1, &output, 1, nullptr, 0};
  kiln_step_t* step = own(kiln_step_create(session, &spec, &error), kiln_step_destroy);
  std::array<float, 4> request = {};
  shape.dims[0] = 1;
  kiln_tensor_t* feed =
      own(kiln_tensor_borrow(dtype, &shape, request.data(), sizeof(request), &error),
          kiln_tensor_destroy);
  kiln_tensor_t* result = nullptr;
  kiln_step_run(step, &feed, &result, nullptr, &error);
  EXPECT_THAT(values_of(result), ElementsAre(10, 20));

  request.fill(1);
  std::array<float, 2> answer = {};
  kiln_buffer_t buffer = {answer.data(), sizeof(answer), {}};
  for (int warm_up = 0; warm_up < 2; ++warm_up)
    kiln_step_run_into(step, &feed, &buffer, nullptr, &error);
  const AllocationCounter allocations;
  kiln_step_run_into(step, &feed, &buffer, nullptr, &error);
  EXPECT_EQ(allocations.count(), 0);
  EXPECT_THAT(answer, ElementsAre(22, 36));
  EXPECT_THAT(std::span(buffer.shape.dims, buffer.shape.rank), ElementsAre(1, 2));

  kiln_session_close(session);
  kiln_step_run(step, &feed, &result, nullptr, &error);
  expect_error(KILN_FAILED_PRECONDITION, "closed");
  EXPECT_EQ(result, nullptr);
}

TEST_F(CApi, PassesTensorsOfEveryDtype) {
  kiln_session_t* session = new_session();
  kiln_graph_set_warning_handler(graph, nullptr, nullptr, &error);
  const kiln_shape_t shape = {1, {2}};
  const auto echo = [&](kiln_dtype_t dtype, kiln_tensor_t* feed) {
    const std::string name = "x" + std::to_string(dtype);
    const std::string type = "type: " + std::to_string(dtype);
    extend(node(name, "Placeholder", {}, attr("dtype", type)));
    const char* names = name.c_str();
    const kiln_step_spec_t spec = {&names, 1, &names, 1, nullptr, 0};
    kiln_tensor_t* result = nullptr;
    own(feed, kiln_tensor_destroy);
    kiln_session_run(session, &spec, &feed, &result, nullptr, &error);
    EXPECT_EQ(kiln_tensor_dtype(result), dtype);
    return own(result, kiln_tensor_destroy);
  };
  int plain = 0;
  for (kiln_dtype_t dtype = KILN_FLOAT32; dtype <= KILN_UINT64; ++dtype) {
    const std::string bytes(2 * kiln_dtype_size(dtype), 1);
    if (bytes.empty()) continue;
    ++plain;
    const kiln_tensor_t* result =
        echo(dtype, kiln_tensor_create(dtype, &shape, bytes.data(), bytes.size(), &error));
    EXPECT_EQ(std::string(static_cast<const char*>(kiln_tensor_data(result)), bytes.size()), bytes);
  }
  EXPECT_EQ(plain, 20);

  const std::array strings = {"a\0b", ""};
  const std::array<size_t, 2> lengths = {3, 0};
  const kiln_tensor_t* texts = echo(
      KILN_STRING, kiln_tensor_create_strings(&shape, strings.data(), lengths.data(), 2, &error));
  size_t length = 0;
  const char* first = kiln_tensor_string(texts, 0, &length);
  EXPECT_EQ(std::string(first, length), std::string("a\0b", 3));
  EXPECT_NE(kiln_tensor_string(texts, 1, &length), nullptr);
  EXPECT_EQ(kiln_tensor_string(texts, 2, &length), nullptr);
}

TEST_F(CApi, WritesOnlyATensorsOwnElements) {
  const kiln_shape_t scalar = {0, {}};
  const float lent = 1;
  kiln_tensor_t* tensor =
      own(kiln_tensor_borrow(KILN_FLOAT32, &scalar, &lent, 4, &error), kiln_tensor_destroy);
  *static_cast<float*>(kiln_tensor_mutable_data(tensor, &error)) += 1;
  EXPECT_EQ(*static_cast<const float*>(kiln_tensor_data(tensor)), 2);
  EXPECT_EQ(lent, 1);

  const char* text = "a";
  kiln_tensor_t* strings =
      own(kiln_tensor_create_strings(&scalar, &text, nullptr, 1, &error), kiln_tensor_destroy);
  EXPECT_EQ(kiln_tensor_mutable_data(strings, nullptr), nullptr);
}

TEST_F(CApi, CallsADeleterOnceWhateverHappens) {
  int deleted = 0;
  const float value = 1;
  const auto adopt = [&](const kiln_shape_t& shape) {
    const auto count = [](void* counter) { ++*static_cast<int*>(counter); };
    return kiln_tensor_adopt(KILN_FLOAT32, &shape, &value, 4, count, &deleted, nullptr);
  };
  EXPECT_EQ(adopt({-1, {}}), nullptr);
  EXPECT_EQ(adopt({1, {2}}), nullptr);
  kiln_tensor_t* tensor = adopt({0, {}});
  EXPECT_EQ(deleted, 2);
  kiln_tensor_destroy(tensor);
  EXPECT_EQ(deleted, 3);
}

TEST_F(CApi, ReportsGrowthAndFinalizingByTheCallersLines) {
  extend(placeholder("x"));
  const kiln_mark_t* mark = own(kiln_graph_mark(graph, &error), kiln_mark_destroy);
  extend(node("y", "Neg", {"x"}), {{"y", "model.py", 12}});
  const kiln_growth_t* growth =
      own(kiln_graph_growth_since(graph, mark, &error), kiln_growth_destroy);
  EXPECT_EQ(kiln_growth_site(growth, 0)->line, 12);
  EXPECT_EQ(kiln_growth_site(growth, 1), nullptr);
  EXPECT_THAT(kiln_growth_text(growth), HasSubstr("model.py:12"));
  EXPECT_THAT(listed(kiln_graph_node_names(graph, &error)), ElementsAre("x", "y"));
  EXPECT_STREQ(own(kiln_graph_node_op(graph, "y", &error), kiln_free), "Neg");

  kiln_graph_set_budget(graph, 2, 0, &error);
  extend(placeholder("z"));
  expect_error(KILN_RESOURCE_EXHAUSTED, "budget");
  kiln_graph_finalize(graph, std::string("front.py").c_str(), 30, &error);
  EXPECT_EQ(extend(placeholder("z")), KILN_FAILED_PRECONDITION);
  EXPECT_TRUE(kiln_error_is_finalized(error));
  expect_error(KILN_FAILED_PRECONDITION, "front.py:30 finalized");
  EXPECT_TRUE(kiln_graph_is_finalized(graph));
  EXPECT_EQ(kiln_graph_node_count(graph), 2);
}

TEST_F(CApi, WritesSavesAndRestoresVariables) {
  const kiln_model_t* model = import();
  kiln_session_t* session = new_session();
  kiln_model_restore(model, session, &error);
  EXPECT_THAT(listed(kiln_graph_variable_names(graph, &error)),
              testing::UnorderedElementsAre("w", "b"));
  const char* name = "b";
  kiln_tensor_t* value = floats({1, {2}}, {1, 2});
  kiln_session_write(session, &name, &value, 1, &error);
  const kiln_saver_t* saver = own(kiln_model_saver(model, &error), kiln_saver_destroy);
  const char* prefix =
      own(kiln_saver_save(saver, session, at("m").c_str(), 7, 0, &error), kiln_free);
  EXPECT_EQ(prefix, at("m-7"));

  kiln_session_t* other = new_session();
  kiln_saver_restore(own(kiln_saver_create(graph, &name, 1, &error), kiln_saver_destroy), other,
                     prefix, &error);
  EXPECT_THAT(values_of(kiln_session_read(other, "b", &error)), ElementsAre(1, 2));
  size_t bytes = 0;
  kiln_session_trim(other, &error);
  kiln_session_memory(other, &bytes, &error);
  EXPECT_GT(bytes, 0);
}

TEST_F(CApi, GivesACodeAndAMessageForEachFault) {
  EXPECT_EQ(kiln_import_model(graph, "missing.pb", nullptr, KILN_HERE, &error), nullptr);
  expect_error(KILN_NOT_FOUND, "missing.pb");
  kiln_import_model_from_bytes(graph, "\x0a\x7f\x01", 3, nullptr, KILN_HERE, &error);
  expect_error(KILN_DATA_LOSS, "damaged");
  kiln_session_create(nullptr, nullptr, KILN_HERE, &error);
  expect_error(KILN_INVALID_ARGUMENT, "graph is NULL");
  kiln_graph_node_op(graph, nullptr, &error);  // The next error replaces this one.
  kiln_model_input(import(), nullptr, "feature", &error);
  expect_error(KILN_NOT_FOUND, "Did you mean 'features'?");
  EXPECT_EQ(kiln_graph_finalize(nullptr, KILN_HERE, nullptr), KILN_INVALID_ARGUMENT);

  kiln_session_options_t* options =
      own(kiln_session_options_create(&error), kiln_session_options_destroy);
  kiln_session_options_set_on_growth(options, 9);
  new_session(options);
  expect_error(KILN_INVALID_ARGUMENT, "on_growth");

  extend(constant("c", "float_val: 1") + node("y", "Neg", {"c"}));
  kiln_run_options_t* stopped = own(kiln_run_options_create(&error), kiln_run_options_destroy);
  kiln_run_options_cancel(stopped);
  const char* target = "y";
  const kiln_step_spec_t spec = {nullptr, 0, nullptr, 0, &target, 1};
  kiln_session_run(new_session(), &spec, nullptr, nullptr, stopped, &error);
  expect_error(KILN_CANCELLED, "cancel");
}

TEST_F(CApi, RunsFileOpsOnlyIfTheyAreAllowed) {
  extend(constant("name", "string_val: '" + at("out").string() + "'", "DT_STRING") +
         node("write", "WriteFile", {"name", "name"}, "") + node("call", "PyFunc", {}, "") +
         node("relu", "Relu", {"name"}, attr("T", "type: DT_STRING")));
  EXPECT_THAT(listed(kiln_graph_missing_ops(graph, &error)),
              ElementsAre("PyFunc", "Relu on string tensors"));
  const char* target = "write";
  const kiln_step_spec_t spec = {nullptr, 0, nullptr, 0, &target, 1};
  kiln_session_run(new_session(), &spec, nullptr, nullptr, nullptr, &error);
  expect_error(KILN_UNIMPLEMENTED, "WriteFile");
  kiln_session_options_t* options =
      own(kiln_session_options_create(&error), kiln_session_options_destroy);
  kiln_session_options_set_allow_file_ops(options, 1);
  kiln_session_run(new_session(options), &spec, nullptr, nullptr, nullptr, &error);
  EXPECT_EQ(bytes_in(at("out")), at("out"));
}

TEST_F(CApi, CopiesStateToASessionOnAnotherGraph) {
  const char* name = "w";
  const std::string variable =
      node(name, "VariableV2", {}, attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}"));
  extend(variable);
  kiln_session_t* from = new_session();
  kiln_tensor_t* value = floats({}, {4});
  kiln_session_write(from, &name, &value, 1, &error);
  graph = own(kiln_graph_create(&error), kiln_graph_destroy);
  kiln_session_t* to = new_session();
  kiln_session_copy_state(from, to, &error);
  expect_error(KILN_NOT_FOUND, "'w'");
  kiln_session_copy_state(nullptr, to, &error);
  expect_error(KILN_INVALID_ARGUMENT, "from");
  extend(variable);
  kiln_session_copy_state(from, to, &error);
  EXPECT_THAT(values_of(kiln_session_read(to, name, &error)), ElementsAre(4));
}

TEST_F(CApi, GuessesEndpointsAndFindsTheCheckpoint) {
  const std::string text = placeholder("x") + node("y", "Neg", {"x"}) +
                           constant("tag", "string_val: ''", "DT_STRING") +
                           node("log", "TensorSummaryV2", {"tag", "y", "tag"});
  const kiln_model_t* model =
      own(kiln_import_model_from_bytes(graph, text.data(), text.size(), nullptr, KILN_HERE, &error),
          kiln_model_destroy);
  EXPECT_THAT(listed(kiln_model_likely_inputs(model, &error)), ElementsAre("x:0"));
  EXPECT_THAT(listed(kiln_model_likely_outputs(model, &error)), ElementsAre("y:0"));
  EXPECT_STREQ(own(kiln_model_checkpoint(model, &error), kiln_free), "");
  EXPECT_EQ(own(kiln_model_checkpoint(import(), &error), kiln_free),
            fixture("saved_model_2/variables/variables"));
}

}  // namespace
}  // namespace kiln::test
