// Serving a SavedModel from plain C: load it once, finalize, and run it on your own buffers.
//
//   serve_from_c SAVED_MODEL
//
// The model's default signature must take one float32 input, and give a float32 output.
#include <kiln/c.h>
#include <stdio.h>
#include <stdlib.h>

enum { kRequests = 1000, kMostValues = 1 << 20, kMostShown = 8 };

static kiln_error_t* error = NULL;

// A real service would answer with the error, and go on.
static void check(void) {
  if (error == NULL) return;
  fprintf(stderr, "error %d: %s\n", (int)kiln_error_code(error), kiln_error_message(error));
  exit(EXIT_FAILURE);
}

// Takes 1 for each size that the model leaves open. Returns the number of elements.
static size_t choose_sizes(kiln_shape_t* shape) {
  size_t count = 1;
  for (int axis = 0; axis < shape->rank; ++axis) {
    if (shape->dims[axis] < 0) shape->dims[axis] = 1;
    count *= (size_t)shape->dims[axis];
  }
  return count;
}

static void serve(kiln_session_t* session, const char* input, const char* output,
                  kiln_shape_t shape) {
  static float request[kMostValues];
  static float answer[kMostValues];
  const size_t count = choose_sizes(&shape);
  if (count > kMostValues) {
    fprintf(stderr, "the input is too large for this example\n");
    exit(EXIT_FAILURE);
  }
  const kiln_step_spec_t spec = {
      .feeds = &input, .feed_count = 1, .fetches = &output, .fetch_count = 1};
  kiln_step_t* step = kiln_step_create(session, &spec, &error);
  check();
  // The tensor shows whatever `request` holds at the time, so one serves every call.
  kiln_tensor_t* feed =
      kiln_tensor_borrow(KILN_FLOAT32, &shape, request, count * sizeof(float), &error);
  check();

  kiln_buffer_t result = {.data = answer, .bytes = sizeof(answer)};
  for (int number = 1; number <= kRequests; ++number) {
    for (size_t i = 0; i < count; ++i) request[i] = (float)number / kRequests;
    kiln_step_run_into(step, &feed, &result, NULL, &error);
    check();
  }
  const size_t values = choose_sizes(&result.shape);
  printf("Answered %d requests. For all ones:", kRequests);
  for (size_t i = 0; i < values && i < kMostShown; ++i) printf(" %.4f", answer[i]);
  printf("\n");

  kiln_tensor_destroy(feed);
  kiln_step_destroy(step);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s SAVED_MODEL\n", argv[0]);
    return EXIT_FAILURE;
  }
  kiln_graph_t* graph = kiln_graph_create(&error);
  check();
  kiln_model_t* model = kiln_import_model(graph, argv[1], NULL, KILN_HERE, &error);
  check();
  kiln_graph_finalize(graph, KILN_HERE, &error);
  kiln_session_t* session = kiln_session_create(graph, NULL, KILN_HERE, &error);
  check();
  kiln_model_restore(model, session, &error);
  check();

  kiln_names_t* inputs = kiln_model_inputs(model, NULL, &error);
  kiln_names_t* outputs = kiln_model_outputs(model, NULL, &error);
  check();
  char* input = kiln_model_input(model, NULL, kiln_names_at(inputs, 0), &error);
  char* output = kiln_model_output(model, NULL, kiln_names_at(outputs, 0), &error);
  check();
  kiln_shape_t shape;
  kiln_graph_tensor_info(graph, input, NULL, &shape, &error);
  check();
  serve(session, input, output, shape);

  // Loading the model for each request is the usual leak. The finalized graph refuses it.
  if (kiln_import_model(graph, argv[1], NULL, KILN_HERE, &error) == NULL) {
    printf("A second import: %s\n", kiln_error_message(error));
  }

  kiln_error_destroy(error);
  kiln_free(output);
  kiln_free(input);
  kiln_names_destroy(outputs);
  kiln_names_destroy(inputs);
  kiln_session_destroy(session);
  kiln_model_destroy(model);
  kiln_graph_destroy(graph);
  return EXIT_SUCCESS;
}
