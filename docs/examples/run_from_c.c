/* usage: run_from_c MODEL.onnx
 * Runs a model that takes f32[1, 4] as "x", and has one output of f32. */

#include <stdio.h>
#include <stdlib.h>

#include <tenon/c_api.h>

static void check(tenon_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", tenon_error_message(error));
  tenon_error_release(error);
  exit(1);
}

int main(int argc, char** argv) {
  tenon_graph* graph;
  tenon_model* model;
  check(tenon_graph_load(argc == 2 ? argv[1] : "model.onnx", NULL, &graph));
  check(tenon_model_create(graph, NULL, NULL, &model));
  tenon_graph_release(graph);

  float x[] = {1, 2, 3, 4};
  const int64_t shape[] = {1, 4};
  const tenon_tensor input = {.data = x, .rank = 2, .dtype = TENON_F32, .shape = shape};
  const char* name = "x";
  tenon_result* y;
  check(tenon_model_run(model, &input, &name, 1, &y, 1));
  printf("%g\n", ((float*)y->tensor.data)[0]);

  tenon_result_release(y);
  tenon_model_release(model);
  return 0;
}
