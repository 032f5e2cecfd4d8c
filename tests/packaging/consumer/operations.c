/* operations.cpp, in C. */
#include <gatefold/gatefold.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 4, ROWS = 3, WEIGHTS = 3 * WIDTH * WIDTH };

/* Exits with ten more than a failing status. */
static void check(gatefold_status status) {
  if (status == GATEFOLD_SUCCESS) return;
  fprintf(stderr, "%s\n", gatefold_last_error());
  exit(10 + status);
}

static void expect(cl_command_queue queue, const char* operation, cl_mem buffer, float expected) {
  float values[ROWS * WIDTH] = {0};
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
  printf("%s: %f, expected %f\n", operation, values[0], expected);
  for (int i = 0; i < ROWS * WIDTH; ++i) {
    if (!(values[i] > expected - 1e-5F && values[i] < expected + 1e-5F)) exit(1);
  }
}

int main(void) {
  gatefold_context* context;
  gatefold_stream* stream;
  gatefold_context_info own;
  gatefold_stream_info on;
  check(gatefold_context_create(NULL, &context));
  check(gatefold_stream_create(context, &stream));
  check(gatefold_context_describe(context, &own));
  check(gatefold_stream_describe(stream, &on));

  float values[WEIGHTS];
  for (int i = 0; i < WEIGHTS; ++i) values[i] = 0.5F;
  cl_int ends[] = {1, ROWS};
  cl_mem halves = clCreateBuffer(own.context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  cl_mem offsets = clCreateBuffer(own.context, CL_MEM_COPY_HOST_PTR, sizeof ends, ends, NULL);
  cl_mem output = clCreateBuffer(own.context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);
  const gatefold_view rows = gatefold_view_2d(halves, GATEFOLD_F32, ROWS, WIDTH);
  const gatefold_view result = gatefold_view_2d(output, GATEFOLD_F32, ROWS, WIDTH);

  const gatefold_view matrix = gatefold_view_2d(halves, GATEFOLD_F32, 3 * WIDTH, WIDTH);
  gatefold_gru* gru;
  check(
      gatefold_gru_create(stream, &(gatefold_gru_weights){.input = matrix, .recurrent = matrix}, 1, NULL, NULL, &gru));
  check(gatefold_gru_step(stream, gru, &(gatefold_gru_step_args){.x = rows, .y = result}, NULL));
  expect(on.queue, "gru", output, 0.204824F);

  const gatefold_ragged_gemm_args product = {.a = rows,
                                             .b = gatefold_view_3d(halves, GATEFOLD_F32, 2, WIDTH, WIDTH),
                                             .offsets = gatefold_view_1d(offsets, GATEFOLD_I32, 2),
                                             .d = result,
                                             .alpha_ptr = &(float){3}};
  check(gatefold_ragged_gemm(stream, &product, NULL));
  expect(on.queue, "grouped gemm", output, 3);

  const gatefold_view inputs[] = {result, rows};
  check(gatefold_sum(stream, &(gatefold_sum_args){.inputs = inputs, .count = 2, .y = result}, NULL));
  expect(on.queue, "sum", output, 3.5F);

  const gatefold_status status = gatefold_sum(stream, &(gatefold_sum_args){.y = result}, NULL);
  printf("refused: %s\n", gatefold_last_error());

  gatefold_context_destroy(context);
  gatefold_stream_destroy(stream);
  gatefold_gru_destroy(gru);
  clReleaseMemObject(halves);
  clReleaseMemObject(offsets);
  clReleaseMemObject(output);
  return status == GATEFOLD_INVALID_ARGUMENT ? 0 : 1;
}
