/* usage: c_api_test FOLDER, which has the files of onnx_models.py. */

#include <dlpack/dlpack.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenon/c_api.h>

static const char* folder;

static void expect(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, text);
  exit(1);
}

static void expect_status(tenon_error* error, tenon_status status, const char* part, int line) {
  const char* message = error != NULL ? tenon_error_message(error) : "it did not fail";
  expect(tenon_error_status(error) == status && strstr(message, part) != NULL, message, line);
  tenon_error_release(error);
}

#define CHECK(condition) expect(condition, #condition, __LINE__)
#define OK(call) expect_status(call, TENON_OK, "", __LINE__)
#define REFUSED(call, part) expect_status(call, TENON_REFUSED, part, __LINE__)
#define NEEDS(call, part) expect_status(call, TENON_NULL_ARGUMENT, part, __LINE__)

static tenon_graph* load(const char* name) {
  char file[4096];
  tenon_graph* graph;
  snprintf(file, sizeof file, "%s/%s.onnx", folder, name);
  OK(tenon_graph_load(file, NULL, &graph));
  return graph;
}

/* It releases the graph. */
static tenon_model* compile(tenon_graph* graph) {
  tenon_model* model;
  OK(tenon_model_create(graph, NULL, NULL, &model));
  tenon_graph_release(graph);
  return model;
}

static tenon_options* option(const char* key, const char* value) {
  tenon_options* options;
  OK(tenon_options_create(&options));
  OK(tenon_options_add(options, key, value));
  return options;
}

static tenon_tensor floats(float* data, int32_t rank, const int64_t* shape) {
  return (tenon_tensor){.data = data, .rank = rank, .dtype = TENON_F32, .shape = shape};
}

static int are_close(const void* actual, const float* expected, int count) {
  for (int i = 0; i < count; ++i) {
    if (!(fabsf(((const float*)actual)[i] - expected[i]) < 1e-5F)) return 0;
  }
  return 1;
}

static float x[] = {1, 2, 3, 4, 0, 0, 0, 1};
static const int64_t x_shape[] = {2, 4};
static const int64_t y_shape[] = {2, 3};
static const float y[] = {11, 2, -7, 2.5F, 2.5F, 2.5F};

static void a_model_may_take_the_weights_of_its_graph(void) {
  tenon_graph* graph = load("affine");
  tenon_model* model;
  char* text;
  OK(tenon_model_create_taking(graph, NULL, NULL, &model));
  OK(tenon_graph_describe(graph, "text", &text));
  CHECK(strstr(text, "Constant") == NULL);
  tenon_text_release(text);
  tenon_graph_release(graph);

  const tenon_tensor input = floats(x, 2, x_shape);
  float data[6];
  const tenon_tensor output = floats(data, 2, y_shape);
  OK(tenon_model_run_into(model, &input, NULL, 1, &output, 1));
  CHECK(are_close(data, y, 6));
  tenon_model_release(model);
}

static void a_model_describes_itself_and_its_results_outlive_it(void) {
  tenon_model* model = compile(load("affine"));
  const tenon_port* ports;
  size_t count;
  OK(tenon_model_inputs(model, &ports, &count));
  CHECK(count == 1 && strcmp(ports->name, "x") == 0 && ports->dtype == TENON_F32);
  CHECK(ports->rank == 2 && ports->shape[0] == -1 && ports->shape[1] == 4);
  CHECK(strcmp(ports->axis_names[0], "batch") == 0 && strcmp(ports->axis_names[1], "") == 0);

  const tenon_tensor input = floats(x, 2, x_shape);
  tenon_result* result;
  OK(tenon_model_infer(model, &input, &ports->name, 1, &result, 1));
  CHECK(result->tensor.data == NULL && memcmp(result->tensor.shape, y_shape, sizeof y_shape) == 0);
  tenon_result_release(result);
  OK(tenon_model_run(model, &input, NULL, 1, &result, 1));
  tenon_model_release(model);
  CHECK(are_close(result->tensor.data, y, 6));
  tenon_result_release(result);
}

static void inputs_may_have_any_strides_and_alignment(void) {
  tenon_model* model = compile(load("affine"));
  float written[6];
  const tenon_tensor output = floats(written, 2, y_shape);

  /* Transposed, with its columns reversed. */
  float turned[] = {4, 1, 3, 0, 2, 0, 1, 0};
  tenon_tensor input = floats(turned, 2, x_shape);
  input.strides = (int64_t[]){1, -2};
  input.byte_offset = 6 * sizeof(float);
  OK(tenon_model_run_into(model, &input, NULL, 1, &output, 1));
  CHECK(are_close(written, y, 6));

  const int64_t dense[] = {4, 1};
  float shifted[9];
  memcpy((char*)shifted + 1, x, sizeof x);
  for (int has_strides = 0; has_strides < 2; ++has_strides) {
    memset(written, 0, sizeof written);
    input = floats(shifted, 2, x_shape);
    input.byte_offset = 1;
    input.strides = has_strides ? dense : NULL;
    OK(tenon_model_run_into(model, &input, NULL, 1, &output, 1));
    CHECK(are_close(written, y, 6));
  }

  const tenon_tensor no_input = floats(NULL, 2, (int64_t[]){0, 4});
  const tenon_tensor no_output = floats(NULL, 2, (int64_t[]){0, 3});
  OK(tenon_model_run_into(model, &no_input, NULL, 1, &no_output, 1));
  tenon_model_release(model);
}

static void tensors_are_laid_out_as_in_dlpack(void) {
  CHECK(sizeof(tenon_tensor) == sizeof(DLTensor) &&
        sizeof(tenon_result) == sizeof(DLManagedTensor));
  CHECK(offsetof(tenon_result, release) == offsetof(DLManagedTensor, deleter));
  tenon_model* model = compile(load("affine"));
  const DLTensor theirs = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){2, 4}, NULL, 0};
  tenon_tensor input;
  memcpy(&input, &theirs, sizeof input);
  tenon_result* result;
  OK(tenon_model_run(model, &input, NULL, 1, &result, 1));
  DLManagedTensor managed;
  memcpy(&managed, result, sizeof managed);
  const DLTensor* given = &managed.dl_tensor;
  CHECK(given->device.device_type == kDLCPU && given->dtype.code == kDLFloat);
  CHECK(given->ndim == 2 && given->strides[0] == 3 && are_close(given->data, y, 6));
  CHECK((void (*)(void))managed.deleter == (void (*)(void))result->release);
  tenon_result_release(result);
  tenon_model_release(model);
}

static void mistakes_are_values_that_name_their_cause(void) {
  tenon_graph* graph = (tenon_graph*)x;
  REFUSED(tenon_graph_load("no such.onnx", NULL, &graph), "no such.onnx");
  CHECK(graph == NULL);
  REFUSED(tenon_graph_load_bytes("\xff\xff", 2, NULL, &graph), "");
  tenon_backend* backend;
  tenon_options* options = option("thread", "1");
  REFUSED(tenon_backend_create(options, &backend), "no option \"thread\"");
  OK(tenon_options_add(options, "threads", "99999999999"));
  REFUSED(tenon_backend_create(options, &backend), "\"threads\" cannot be");
  tenon_options_release(options);

  tenon_model* model = compile(load("affine"));
  const tenon_tensor good = floats(x, 2, x_shape);
  tenon_tensor bad = floats(x, 2, y_shape);
  tenon_result* result = (tenon_result*)x;
  REFUSED(tenon_model_run(model, &bad, NULL, 1, &result, 1), "input \"x\" must be f32[batch,4]");
  CHECK(result == NULL);
  REFUSED(tenon_model_run_into(model, &good, NULL, 1, &bad, 1), "overlaps");
  REFUSED(tenon_model_run_into(model, &good, NULL, 1, &good, 1), "output \"y\" must be f32[2,3]");
  REFUSED(tenon_model_run(model, &good, (const char*[]){"z"}, 1, &result, 1), "\"z\"");
  REFUSED(tenon_model_run(model, NULL, NULL, 0, &result, 1), "expected 1 input");
  REFUSED(tenon_model_run(model, &good, NULL, 1, NULL, 0), "expected 1 output");
  REFUSED(tenon_model_enqueue(model, &good, NULL, 1, &bad, 1, NULL), "is for the CPU");
  const tenon_tensor wrong[] = {{.data = x, .rank = 2, .dtype = 5, .shape = x_shape},
                                floats(NULL, 2, x_shape),
                                floats(x, 2, NULL),
                                floats(x, 99, x_shape),
                                floats(x, 2, (int64_t[]){-2, 4}),
                                floats(x, 2, (int64_t[]){INT64_MAX, 4}),
                                {x, TENON_CUDA, 0, 2, TENON_F32, x_shape, NULL, 0}};
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; ++i)
    REFUSED(tenon_model_run(model, &wrong[i], NULL, 1, &result, 1), "input \"x\"");
  OK(tenon_model_run(model, &good, NULL, 1, &result, 1));
  tenon_result_release(result);
  tenon_model_release(model);
}

static void a_null_handle_gives_a_status(void) {
  tenon_graph* graph;
  tenon_model* model;
  tenon_stream* stream;
  tenon_generator* generator;
  tenon_result* result;
  const tenon_port* ports;
  size_t count;
  char* text;
  int plans;
  int64_t number;
  NEEDS(tenon_options_create(NULL), "handle");
  NEEDS(tenon_options_add(NULL, "a", "b"), "options");
  NEEDS(tenon_graph_load(NULL, NULL, &graph), "file");
  NEEDS(tenon_graph_load_bytes(NULL, 1, NULL, &graph), "bytes");
  NEEDS(tenon_graph_of_operator(NULL, NULL, NULL, 0, &graph), "name");
  NEEDS(tenon_graph_transform(NULL, "vjp", NULL, &graph), "graph");
  NEEDS(tenon_graph_inputs(NULL, &ports, &count), "graph");
  NEEDS(tenon_graph_outputs(NULL, &ports, &count), "graph");
  NEEDS(tenon_graph_describe(NULL, "dot", &text), "graph");
  NEEDS(tenon_describe_operators(NULL), "text");
  NEEDS(tenon_model_create(NULL, NULL, NULL, &model), "graph");
  NEEDS(tenon_model_create_taking(NULL, NULL, NULL, &model), "graph");
  NEEDS(tenon_model_inputs(NULL, &ports, &count), "model");
  NEEDS(tenon_model_outputs(NULL, &ports, &count), "model");
  NEEDS(tenon_model_plan_count(NULL, &plans), "model");
  NEEDS(tenon_model_run(NULL, NULL, NULL, 0, &result, 1), "model");
  NEEDS(tenon_model_infer(NULL, NULL, NULL, 0, &result, 1), "model");
  NEEDS(tenon_model_run_into(NULL, NULL, NULL, 0, NULL, 0), "model");
  NEEDS(tenon_model_enqueue(NULL, NULL, NULL, 0, NULL, 0, NULL), "model");
  NEEDS(tenon_model_wait(NULL), "model");
  NEEDS(tenon_stream_create(NULL, NULL, NULL, &stream), "graph");
  NEEDS(tenon_stream_inputs(NULL, &ports, &count), "stream");
  NEEDS(tenon_stream_outputs(NULL, &ports, &count), "stream");
  NEEDS(tenon_stream_stride(NULL, &number), "stream");
  NEEDS(tenon_stream_run(NULL, NULL, NULL, 0, &result, 1), "stream");
  NEEDS(tenon_stream_run_into(NULL, NULL, NULL, 0, NULL, 0), "stream");
  NEEDS(tenon_stream_reset(NULL), "stream");
  NEEDS(tenon_generator_create(NULL, NULL, NULL, &generator), "decoder");
  NEEDS(tenon_generator_set_inputs(NULL, NULL, NULL, 0), "generator");
  NEEDS(tenon_generator_prompt(NULL, &number, 1, &number), "generator");
  NEEDS(tenon_generator_logits(NULL, &result), "generator");
  NEEDS(tenon_generator_length(NULL, &number), "generator");
  NEEDS(tenon_generator_rewind(NULL, 0), "generator");
  NEEDS(tenon_generator_reset(NULL), "generator");
  tenon_options_release(NULL);
  tenon_graph_release(NULL);
  tenon_backend_release(NULL);
  tenon_model_release(NULL);
  tenon_stream_release(NULL);
  tenon_generator_release(NULL);
  tenon_result_release(NULL);
  tenon_text_release(NULL);
}

static void an_operator_has_a_graph_and_that_a_gradient(void) {
  const tenon_port port = {.dtype = TENON_F32, .rank = 1, .shape = (int64_t[]){-1}};
  tenon_options* slope = option("alpha", "0.25");
  tenon_graph* graph;
  tenon_graph* backward;
  OK(tenon_graph_of_operator("LeakyRelu", slope, &port, 1, &graph));
  tenon_options_release(slope);
  char* text;
  OK(tenon_graph_describe(graph, "dot", &text));
  CHECK(strstr(text, "digraph") != NULL && strstr(text, "LeakyRelu") != NULL);
  tenon_text_release(text);
  OK(tenon_graph_transform(graph, "vjp", NULL, &backward));
  tenon_graph_release(graph);

  tenon_model* model = compile(backward);
  const int64_t two = 2;
  const tenon_tensor inputs[] = {floats((float[]){8, 3}, 1, &two),
                                 floats((float[]){-1, 1}, 1, &two)};
  tenon_result* result;
  OK(tenon_model_run(model, inputs, (const char*[]){"y_head", "x"}, 2, &result, 1));
  CHECK(are_close(result->tensor.data, (float[]){2, 3}, 2));
  tenon_result_release(result);
  tenon_model_release(model);
}

static void a_stream_carries_its_past_from_block_to_block(void) {
  tenon_graph* graph = load("causal");
  tenon_options* options = option("axis", "time");
  tenon_stream* stream;
  OK(tenon_stream_create(graph, NULL, options, &stream));
  tenon_options_release(options);
  tenon_graph_release(graph);
  const int64_t block[] = {1, 1, 2};
  float heard[4];
  for (int pass = 0; pass < 2; ++pass) {
    for (int i = 0; i < 4; i += 2) {
      const tenon_tensor input = floats(x + i, 3, block);
      const tenon_tensor output = floats(heard + i, 3, block);
      OK(tenon_stream_run_into(stream, &input, NULL, 1, &output, 1));
    }
    CHECK(are_close(heard, (float[]){2, 3, 4.5F, 6}, 4));
    OK(tenon_stream_reset(stream));
  }
  tenon_stream_release(stream);
}

static void a_generator_chooses_the_likeliest_token(void) {
  tenon_graph* graph = load("decoder");
  tenon_generator* generator;
  OK(tenon_generator_create(graph, NULL, NULL, &generator));
  tenon_graph_release(graph);
  int64_t next;
  int64_t length;
  tenon_result* logits;
  OK(tenon_generator_prompt(generator, (int64_t[]){1, 2, 3}, 3, &next));
  OK(tenon_generator_logits(generator, &logits));
  const float* values = logits->tensor.data;
  CHECK(logits->tensor.shape[0] == 7);
  for (int i = 0; i < 7; ++i) CHECK(i == next || values[i] < values[next]);
  tenon_result_release(logits);
  REFUSED(tenon_generator_prompt(generator, (int64_t[]){70}, 1, &next), "");
  OK(tenon_generator_length(generator, &length));
  CHECK(length == 3);
  tenon_generator_release(generator);
}

static int after_a_hundred(void* calls) { return ++*(int*)calls > 100; }

static void a_callback_cancels_a_run(void) {
  tenon_model* model = compile(load("endless"));
  int64_t trips = 9000000;
  const tenon_tensor inputs[] = {{.data = &trips, .dtype = TENON_I64}, floats(x, 1, x_shape)};
  tenon_result* result;
  int calls = 0;
  tenon_set_cancel_callback(after_a_hundred, &calls);
  expect_status(tenon_model_run(model, inputs, NULL, 2, &result, 1), TENON_CANCELLED, "", __LINE__);
  tenon_set_cancel_callback(NULL, NULL);
  trips = 1;
  OK(tenon_model_run(model, inputs, NULL, 2, &result, 1));
  CHECK(calls == 101 && are_close(result->tensor.data, (float[]){cosf(1), cosf(2)}, 2));
  tenon_result_release(result);
  tenon_model_release(model);
}

static void strings_sequences_optionals_and_maps_pass_whole(void) {
  tenon_model* model = compile(load("data"));
  const tenon_datum_type* types;
  size_t count;
  OK(tenon_model_input_data(model, &types, &count));
  CHECK(count == 6 && types[0].kind == TENON_STRINGS && types[0].port.shape[1] == 2);
  CHECK(types[2].kind == TENON_OPTIONAL && strcmp(types[2].port.name, "maybe") == 0);
  CHECK(types[4].parts->kind == TENON_MAP && types[4].parts->parts[0].port.dtype == TENON_I64);

  const tenon_string texts[] = {{"one", 3}, {"twofold", 3}};
  const int64_t row[] = {1, 2};
  const tenon_datum pair = {.kind = TENON_TENSOR, .tensor = floats(x, 1, x_shape)};
  const tenon_datum entries[] = {
      {.kind = TENON_STRINGS, .tensor = {.rank = 1, .shape = x_shape}, .strings = texts}, pair};
  const tenon_datum inputs[] = {
      {.kind = TENON_STRINGS, .tensor = {.rank = 2, .shape = row}, .strings = texts},
      {.kind = TENON_SEQUENCE, .items = &pair, .item_count = 1},
      {.kind = TENON_NONE},
      {.kind = TENON_MAP, .items = entries, .item_count = 2},
      {.kind = TENON_SEQUENCE},
      pair};
  tenon_datum* results;
  REFUSED(tenon_model_run_data(model, inputs + 1, NULL, 5, &results), "takes 6 input(s), not 5");
  OK(tenon_model_run_data(model, inputs, NULL, 6, &results));
  tenon_model_release(model);
  const tenon_datum* outputs = results->items;
  CHECK(results->item_count == 5 && outputs[0].tensor.shape[0] == 2);
  CHECK(strcmp(outputs[0].strings[1].text, "two") == 0);
  CHECK(outputs[1].item_count == 2 && are_close(outputs[1].items[1].tensor.data, x, 2));
  CHECK(outputs[2].kind == TENON_NONE && outputs[3].items[0].strings[0].length == 3);
  tenon_datum_release(results);
}

int main(int argc, char** argv) {
  CHECK(argc == 2 && tenon_api_version() == TENON_API_VERSION);
  folder = argv[1];
  a_model_describes_itself_and_its_results_outlive_it();
  a_model_may_take_the_weights_of_its_graph();
  inputs_may_have_any_strides_and_alignment();
  tensors_are_laid_out_as_in_dlpack();
  mistakes_are_values_that_name_their_cause();
  a_null_handle_gives_a_status();
  an_operator_has_a_graph_and_that_a_gradient();
  a_stream_carries_its_past_from_block_to_block();
  a_generator_chooses_the_likeliest_token();
  a_callback_cancels_a_run();
  strings_sequences_optionals_and_maps_pass_whole();
  return 0;
}
