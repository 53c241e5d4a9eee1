/// \file
/// Kiln for C, and for any language that can call it. Link kiln::c, or -lkiln_c.
///
/// **Handles.** Free each with its own `_destroy` function, in any order; each accepts NULL.
/// Threads may share any handle but a step, and options that they still set.
///
/// **Errors.** A function that can fail takes `error` last, and returns a code or a null pointer.
/// It then stores a new error in `*error`, and frees the one that was there, so start with NULL.
/// Pass NULL as `error` to do without the message. No exception leaves the library.
///
/// **Names.** A tensor is known by its name in the graph, "scope/node:0" or "scope/node". Kiln
/// copies the strings that it is given. Free a `char*` that it returns with kiln_free(); a
/// `const char*` belongs to its handle.
///
/// **Lines.** `file` and `line` are the caller's, for errors and growth reports. In C pass
/// #KILN_HERE; a binding passes the line in its own language.
#pragma once

// NOLINTBEGIN(modernize-deprecated-headers,readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/// The arguments `file` and `line`.
#define KILN_HERE __FILE__, __LINE__
/// The most dimensions that a tensor can have.
#define KILN_MAX_RANK 16

typedef struct kiln_error_t kiln_error_t;                      ///< A code and a message.
typedef struct kiln_names_t kiln_names_t;                      ///< A list of names.
typedef struct kiln_tensor_t kiln_tensor_t;                    ///< A kiln::Tensor.
typedef struct kiln_graph_t kiln_graph_t;                      ///< A kiln::Graph.
typedef struct kiln_mark_t kiln_mark_t;                        ///< A kiln::Graph::Mark.
typedef struct kiln_growth_t kiln_growth_t;                    ///< A kiln::GrowthReport.
typedef struct kiln_import_options_t kiln_import_options_t;    ///< kiln::ImportOptions.
typedef struct kiln_model_t kiln_model_t;                      ///< A kiln::Model.
typedef struct kiln_session_options_t kiln_session_options_t;  ///< kiln::SessionOptions.
typedef struct kiln_run_options_t kiln_run_options_t;          ///< kiln::RunOptions.
typedef struct kiln_session_t kiln_session_t;                  ///< A kiln::Session.
typedef struct kiln_step_t kiln_step_t;                        ///< A kiln::Step.
typedef struct kiln_saver_t kiln_saver_t;                      ///< A kiln::Saver.

/// The library's version, such as "0.1.0".
const char* kiln_version(void);
/// Frees a string that Kiln returned.
void kiln_free(char* text);

/// \name Errors and lists
/// @{

/// The numbers of kiln::ErrorCode.
typedef enum kiln_code_t {
  KILN_OK = 0,                   ///< No error.
  KILN_CANCELLED = 1,            ///< The run was cancelled.
  KILN_UNKNOWN = 2,              ///< An error of no particular kind.
  KILN_INVALID_ARGUMENT = 3,     ///< A shape, dtype or value does not fit, or a pointer is NULL.
  KILN_DEADLINE_EXCEEDED = 4,    ///< The run outlasted its timeout.
  KILN_NOT_FOUND = 5,            ///< A name or a file does not exist.
  KILN_ALREADY_EXISTS = 6,       ///< A name is taken.
  KILN_PERMISSION_DENIED = 7,    ///< A file may not be read or written.
  KILN_RESOURCE_EXHAUSTED = 8,   ///< A limit was reached.
  KILN_FAILED_PRECONDITION = 9,  ///< A call at the wrong time, such as a change after finalizing.
  KILN_OUT_OF_RANGE = 11,        ///< An index is past its end.
  KILN_UNIMPLEMENTED = 12,       ///< An op, dtype or format is not supported.
  KILN_INTERNAL = 13,            ///< A fault in Kiln itself.
  KILN_DATA_LOSS = 15            ///< A file is truncated or damaged.
} kiln_code_t;

/// The error's code; #KILN_OK for NULL.
kiln_code_t kiln_error_code(const kiln_error_t* error);
/// What went wrong; empty for NULL.
const char* kiln_error_message(const kiln_error_t* error);
/// 1 if the error is a change to a finalized graph, else 0.
int kiln_error_is_finalized(const kiln_error_t* error);
/// Frees the error.
void kiln_error_destroy(kiln_error_t* error);

/// How many names there are.
size_t kiln_names_count(const kiln_names_t* names);
/// One of the names; NULL past the last.
const char* kiln_names_at(const kiln_names_t* names, size_t index);
/// Frees the list.
void kiln_names_destroy(kiln_names_t* names);

/// @}
/// \name Tensors
/// A tensor's elements are in row-major order and the machine's byte order.
/// @{

/// One of the values of #kiln_dtypes, or another number of TensorFlow's for a tensor of a graph.
typedef int32_t kiln_dtype_t;

/// The numbers of kiln::DType.
enum kiln_dtypes {
  KILN_FLOAT32 = 1,      ///< `float`
  KILN_FLOAT64 = 2,      ///< `double`
  KILN_INT32 = 3,        ///< `int32_t`
  KILN_UINT8 = 4,        ///< `uint8_t`
  KILN_INT16 = 5,        ///< `int16_t`
  KILN_INT8 = 6,         ///< `int8_t`
  KILN_STRING = 7,       ///< Any bytes; see kiln_tensor_create_strings().
  KILN_COMPLEX64 = 8,    ///< Two `float`, the real part first.
  KILN_INT64 = 9,        ///< `int64_t`
  KILN_BOOL = 10,        ///< One byte, 0 or 1.
  KILN_QINT8 = 11,       ///< `int8_t`
  KILN_QUINT8 = 12,      ///< `uint8_t`
  KILN_QINT32 = 13,      ///< `int32_t`
  KILN_BFLOAT16 = 14,    ///< The upper half of a `float`.
  KILN_QINT16 = 15,      ///< `int16_t`
  KILN_QUINT16 = 16,     ///< `uint16_t`
  KILN_UINT16 = 17,      ///< `uint16_t`
  KILN_COMPLEX128 = 18,  ///< Two `double`, the real part first.
  KILN_FLOAT16 = 19,     ///< IEEE's half precision.
  KILN_UINT32 = 22,      ///< `uint32_t`
  KILN_UINT64 = 23       ///< `uint64_t`
};

/// A shape. In a graph, -1 stands for a rank or a size that is not known.
typedef struct kiln_shape_t {
  int32_t rank;                 ///< The number of dimensions.
  int64_t dims[KILN_MAX_RANK];  ///< Their sizes.
} kiln_shape_t;

/// The bytes of one element; 0 for a string, and for a dtype that no tensor has.
size_t kiln_dtype_size(kiln_dtype_t dtype);

/// A tensor with a copy of `data`, whose `bytes` must match the shape.
kiln_tensor_t* kiln_tensor_create(kiln_dtype_t dtype, const kiln_shape_t* shape, const void* data,
                                  size_t bytes, kiln_error_t** error);
/// A tensor that reads `data` where it is, on the terms of kiln::Tensor::borrow(). Make it once,
/// and refill the memory between calls.
kiln_tensor_t* kiln_tensor_borrow(kiln_dtype_t dtype, const kiln_shape_t* shape, const void* data,
                                  size_t bytes, kiln_error_t** error);
/// A tensor that takes `data` over, on the terms of kiln::Tensor::adopt(). `deleter(context)` is
/// called once, also if this fails.
kiln_tensor_t* kiln_tensor_adopt(kiln_dtype_t dtype, const kiln_shape_t* shape, const void* data,
                                 size_t bytes, void (*deleter)(void* context), void* context,
                                 kiln_error_t** error);
/// A tensor with copies of `count` strings. If `lengths` is NULL, each ends at its first zero.
kiln_tensor_t* kiln_tensor_create_strings(const kiln_shape_t* shape, const char* const* strings,
                                          const size_t* lengths, size_t count,
                                          kiln_error_t** error);
/// Frees the handle, and the memory unless a session still uses it.
void kiln_tensor_destroy(kiln_tensor_t* tensor);

/// The type of the elements.
kiln_dtype_t kiln_tensor_dtype(const kiln_tensor_t* tensor);
/// The shape.
const kiln_shape_t* kiln_tensor_shape(const kiln_tensor_t* tensor);
/// The number of elements.
size_t kiln_tensor_count(const kiln_tensor_t* tensor);
/// The elements, to read; NULL for strings.
const void* kiln_tensor_data(const kiln_tensor_t* tensor);
/// The elements, to write. If a variable or another tensor shares them, this one first gets a copy
/// of its own, so no other thread may be using the handle. Not for strings.
void* kiln_tensor_mutable_data(kiln_tensor_t* tensor, kiln_error_t** error);
/// One string's `*length` bytes, with no zero after them. NULL if there is no such string.
const char* kiln_tensor_string(const kiln_tensor_t* tensor, size_t index, size_t* length);

/// @}
/// \name Graphs
/// @{

/// A new, empty graph.
kiln_graph_t* kiln_graph_create(kiln_error_t** error);
/// Frees the handle. The graph lives on while another handle needs it.
void kiln_graph_destroy(kiln_graph_t* graph);
/// Makes the graph read-only, for good.
kiln_code_t kiln_graph_finalize(kiln_graph_t* graph, const char* file, int line,
                                kiln_error_t** error);
/// 1 if the graph is finalized, else 0.
int kiln_graph_is_finalized(const kiln_graph_t* graph);
/// The number of nodes.
size_t kiln_graph_node_count(const kiln_graph_t* graph);
/// Sends warnings to `handler` in place of standard error. NULL drops them.
kiln_code_t kiln_graph_set_warning_handler(kiln_graph_t* graph,
                                           void (*handler)(void* context, const char* message),
                                           void* context, kiln_error_t** error);

/// The line that made a node.
typedef struct kiln_node_line_t {
  const char* node;  ///< The node's name.
  const char* file;  ///< The path of the source file.
  int line;          ///< The line in that file.
} kiln_node_line_t;

/// Adds the nodes of a GraphDef whose inputs may be nodes of the graph, as kiln::extend_graph()
/// does. A node that is not among `lines` gets `file` and `line`.
kiln_code_t kiln_graph_extend(kiln_graph_t* graph, const void* graph_def, size_t bytes,
                              const kiln_node_line_t* lines, size_t line_count, const char* file,
                              int line, kiln_error_t** error);

/// The names of all nodes, each after its inputs.
kiln_names_t* kiln_graph_node_names(const kiln_graph_t* graph, kiln_error_t** error);
/// The names of the global variables.
kiln_names_t* kiln_graph_variable_names(const kiln_graph_t* graph, kiln_error_t** error);
/// What Kiln cannot run in the whole graph, sorted: "PyFunc", "Relu on string tensors". It leaves
/// out the file ops, which kiln_session_options_set_allow_file_ops() lets a session run.
kiln_names_t* kiln_graph_missing_ops(const kiln_graph_t* graph, kiln_error_t** error);
/// The op of a node, such as "MatMul". #KILN_NOT_FOUND suggests the nearest names.
char* kiln_graph_node_op(const kiln_graph_t* graph, const char* node, kiln_error_t** error);
/// What the graph knows of a tensor. `dtype` and `shape` may be NULL.
kiln_code_t kiln_graph_tensor_info(const kiln_graph_t* graph, const char* tensor,
                                   kiln_dtype_t* dtype, kiln_shape_t* shape, kiln_error_t** error);

/// @}
/// \name Growth
/// @{

/// What one line added to a graph.
typedef struct kiln_growth_site_t {
  const char* file;  ///< The path of the source file.
  int line;          ///< The line in that file.
  size_t nodes;      ///< The nodes that it added.
  size_t bytes;      ///< Their memory.
  const char* ops;   ///< Its most frequent ops, such as "Const, Sum".
} kiln_growth_site_t;

/// Makes any change fail that would take the graph past these limits. 0 means none.
kiln_code_t kiln_graph_set_budget(kiln_graph_t* graph, size_t nodes, size_t bytes,
                                  kiln_error_t** error);
/// The present point in the graph's history.
kiln_mark_t* kiln_graph_mark(const kiln_graph_t* graph, kiln_error_t** error);
/// Frees the mark.
void kiln_mark_destroy(kiln_mark_t* mark);
/// What was added after `mark`; for NULL, the whole graph.
kiln_growth_t* kiln_graph_growth_since(const kiln_graph_t* graph, const kiln_mark_t* mark,
                                       kiln_error_t** error);
/// One of the report's lines, the most bytes first; NULL past the last.
const kiln_growth_site_t* kiln_growth_site(const kiln_growth_t* growth, size_t index);
/// The report as a table, to print.
const char* kiln_growth_text(const kiln_growth_t* growth);
/// Frees the report.
void kiln_growth_destroy(kiln_growth_t* growth);

/// @}
/// \name Models
/// Where options are taken, NULL stands for the defaults. So does a NULL `signature`, for
/// "serving_default".
/// @{

/// The default options.
kiln_import_options_t* kiln_import_options_create(kiln_error_t** error);
/// Frees the options.
void kiln_import_options_destroy(kiln_import_options_t* options);
/// Sets a name scope for the new nodes.
kiln_code_t kiln_import_options_set_prefix(kiln_import_options_t* options, const char* prefix,
                                           kiln_error_t** error);
/// Sets the folder of the model's vocabularies.
kiln_code_t kiln_import_options_set_assets_folder(kiln_import_options_t* options,
                                                  const char* folder, kiln_error_t** error);
/// Adds a tag of the graph to take from a SavedModel.
kiln_code_t kiln_import_options_add_tag(kiln_import_options_t* options, const char* tag,
                                        kiln_error_t** error);
/// Uses the graph's `tensor` in place of the file's tensor or signature input `name`.
kiln_code_t kiln_import_options_map_input(kiln_import_options_t* options, const char* name,
                                          const char* tensor, kiln_error_t** error);

/// Adds a GraphDef, a .meta or a SavedModel to the graph, as kiln::import_model() does.
kiln_model_t* kiln_import_model(kiln_graph_t* graph, const char* path,
                                const kiln_import_options_t* options, const char* file, int line,
                                kiln_error_t** error);
/// The same for a file's content.
kiln_model_t* kiln_import_model_from_bytes(kiln_graph_t* graph, const void* data, size_t bytes,
                                           const kiln_import_options_t* options, const char* file,
                                           int line, kiln_error_t** error);
/// Frees the handle. The nodes stay in the graph.
void kiln_model_destroy(kiln_model_t* model);

/// The graph's name for the tensor that the file calls `name`.
char* kiln_model_tensor(const kiln_model_t* model, const char* name, kiln_error_t** error);
/// The names of the signatures.
kiln_names_t* kiln_model_signatures(const kiln_model_t* model, kiln_error_t** error);
/// A signature's names for its inputs.
kiln_names_t* kiln_model_inputs(const kiln_model_t* model, const char* signature,
                                kiln_error_t** error);
/// A signature's names for its outputs.
kiln_names_t* kiln_model_outputs(const kiln_model_t* model, const char* signature,
                                 kiln_error_t** error);
/// The graph's name for one of a signature's inputs.
char* kiln_model_input(const kiln_model_t* model, const char* signature, const char* name,
                       kiln_error_t** error);
/// The graph's name for one of a signature's outputs.
char* kiln_model_output(const kiln_model_t* model, const char* signature, const char* name,
                        kiln_error_t** error);
/// The tensors to feed, for a model without a signature, as kiln::suggest_endpoints() guesses them
/// from all the nodes of the model's graph.
kiln_names_t* kiln_model_likely_inputs(const kiln_model_t* model, kiln_error_t** error);
/// The tensors to fetch, guessed in the same way.
kiln_names_t* kiln_model_likely_outputs(const kiln_model_t* model, kiln_error_t** error);
/// The prefix of the model's own checkpoint, as kiln::Model::checkpoint(); empty if it has none.
char* kiln_model_checkpoint(const kiln_model_t* model, kiln_error_t** error);
/// Restores the model's own checkpoint, and fills its tables.
kiln_code_t kiln_model_restore(const kiln_model_t* model, kiln_session_t* session,
                               kiln_error_t** error);
/// Only fills its tables, for a model that is restored from another checkpoint.
kiln_code_t kiln_model_run_init_op(const kiln_model_t* model, kiln_session_t* session,
                                   kiln_error_t** error);

/// @}
/// \name Sessions
/// @{

/// The values of kiln::OnGrowth.
enum kiln_on_growth {
  KILN_GROWTH_WARN = 0,    ///< Warn once for each line that keeps adding nodes.
  KILN_GROWTH_FORBID = 1,  ///< Finalize the graph as the session is made.
  KILN_GROWTH_ALLOW = 2    ///< Say nothing.
};

/// The default options.
kiln_session_options_t* kiln_session_options_create(kiln_error_t** error);
/// Frees the options.
void kiln_session_options_destroy(kiln_session_options_t* options);
/// Sets kiln::SessionOptions::threads.
void kiln_session_options_set_threads(kiln_session_options_t* options, int threads);
/// Sets kiln::SessionOptions::memory_limit.
void kiln_session_options_set_memory_limit(kiln_session_options_t* options, size_t bytes);
/// Sets kiln::SessionOptions::max_plan_bytes.
void kiln_session_options_set_max_plan_bytes(kiln_session_options_t* options, size_t bytes);
/// Sets one of #kiln_on_growth.
void kiln_session_options_set_on_growth(kiln_session_options_t* options, int on_growth);
/// Sets kiln::SessionOptions::allow_file_ops, to true unless `allow` is 0.
void kiln_session_options_set_allow_file_ops(kiln_session_options_t* options, int allow);

/// The default options.
kiln_run_options_t* kiln_run_options_create(kiln_error_t** error);
/// Frees the options, which no run may be using.
void kiln_run_options_destroy(kiln_run_options_t* options);
/// Makes a run fail after this long. 0 means never.
void kiln_run_options_set_timeout(kiln_run_options_t* options, int64_t milliseconds);
/// Stops the runs that have these options, and any that get them later. Any thread may call it.
void kiln_run_options_cancel(kiln_run_options_t* options);

/// What a run takes, returns and runs, by name.
typedef struct kiln_step_spec_t {
  const char* const* feeds;    ///< The tensors that it is given values for, in order.
  size_t feed_count;           ///< Their number.
  const char* const* fetches;  ///< The tensors that it returns, in order.
  size_t fetch_count;          ///< Their number.
  const char* const* targets;  ///< The nodes that it runs for their effects.
  size_t target_count;         ///< Their number.
} kiln_step_spec_t;

/// A session on the graph.
kiln_session_t* kiln_session_create(kiln_graph_t* graph, const kiln_session_options_t* options,
                                    const char* file, int line, kiln_error_t** error);
/// Cancels the runs in progress and frees the session's memory, but not its handle.
void kiln_session_close(kiln_session_t* session);
/// Closes the session, and frees the handle. Its steps then fail, and its results stay valid.
void kiln_session_destroy(kiln_session_t* session);

/// Runs once, with a value in `feeds` for each feed. Stores a new tensor in `results` for each
/// fetch, or NULL in each if it fails.
kiln_code_t kiln_session_run(kiln_session_t* session, const kiln_step_spec_t* spec,
                             kiln_tensor_t* const* feeds, kiln_tensor_t** results,
                             const kiln_run_options_t* options, kiln_error_t** error);
/// Gives the variables their initial values.
kiln_code_t kiln_session_initialize(kiln_session_t* session, kiln_error_t** error);
/// A variable's value.
kiln_tensor_t* kiln_session_read(const kiln_session_t* session, const char* variable,
                                 kiln_error_t** error);
/// Sets `count` variables at once: a run sees all the new values or none.
kiln_code_t kiln_session_write(kiln_session_t* session, const char* const* variables,
                               kiln_tensor_t* const* values, size_t count, kiln_error_t** error);
/// Gives `to` the variables, tables and random streams of `from`, a session on another graph, by
/// their nodes' names, as kiln::copy_state() does.
kiln_code_t kiln_session_copy_state(const kiln_session_t* from, kiln_session_t* to,
                                    kiln_error_t** error);
/// Stores the bytes that the session holds in `*bytes`.
kiln_code_t kiln_session_memory(const kiln_session_t* session, size_t* bytes, kiln_error_t** error);
/// Frees the working memory that no run is using.
kiln_code_t kiln_session_trim(kiln_session_t* session, kiln_error_t** error);

/// @}
/// \name Steps
/// @{

/// Memory of the caller's for one result.
typedef struct kiln_buffer_t {
  void* data;          ///< Where the elements go, at any alignment.
  size_t bytes;        ///< How much room there is.
  kiln_shape_t shape;  ///< Kiln sets this to the result's shape.
} kiln_buffer_t;

/// Prepares a run that will be repeated. A step is for one thread at a time.
kiln_step_t* kiln_step_create(kiln_session_t* session, const kiln_step_spec_t* spec,
                              kiln_error_t** error);
/// Frees the step.
void kiln_step_destroy(kiln_step_t* step);
/// Runs, as kiln_session_run() does.
kiln_code_t kiln_step_run(kiln_step_t* step, kiln_tensor_t* const* feeds, kiln_tensor_t** results,
                          const kiln_run_options_t* options, kiln_error_t** error);
/// Runs, and writes each fetch into its buffer, on the terms of kiln::Step::run_into(). When warm,
/// it allocates nothing.
kiln_code_t kiln_step_run_into(kiln_step_t* step, kiln_tensor_t* const* feeds,
                               kiln_buffer_t* results, const kiln_run_options_t* options,
                               kiln_error_t** error);

/// @}
/// \name Checkpoints
/// @{

/// A saver of `count` variables; for 0, of the graph's global ones and its mutable tables.
kiln_saver_t* kiln_saver_create(const kiln_graph_t* graph, const char* const* variables,
                                size_t count, kiln_error_t** error);
/// A saver with the variables and keys of the model's own.
kiln_saver_t* kiln_model_saver(const kiln_model_t* model, kiln_error_t** error);
/// Frees the saver.
void kiln_saver_destroy(kiln_saver_t* saver);
/// Writes a checkpoint, and returns its prefix. A `global_step` that is not negative is appended to
/// that, and then `max_to_keep` checkpoints of the series are kept, or all for 0.
char* kiln_saver_save(const kiln_saver_t* saver, const kiln_session_t* session, const char* prefix,
                      int64_t global_step, size_t max_to_keep, kiln_error_t** error);
/// Sets every variable, or none. `checkpoint` is a prefix, or a folder for its latest checkpoint.
kiln_code_t kiln_saver_restore(const kiln_saver_t* saver, kiln_session_t* session,
                               const char* checkpoint, kiln_error_t** error);

/// @}

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-deprecated-headers,readability-identifier-naming)
