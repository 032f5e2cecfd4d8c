/* The C API: C99, over the C++ API, whose headers state the shapes and the rules of ownership, aliasing and threads.
 *
 * Sizes, strides and offsets count elements. A zeroed view is an absent argument. A function borrows what its arguments
 * point to only until it returns, and writes a handle only if it succeeds. No exception leaves a function.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "gatefold/export.h"
#include "gatefold/opencl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef enum gatefold_status {
  GATEFOLD_SUCCESS,
  GATEFOLD_INVALID_ARGUMENT, /**< The call broke a rule. Nothing was enqueued. */
  GATEFOLD_DEVICE_ERROR,     /**< The OpenCL driver failed. The call's outputs are unspecified. */
  GATEFOLD_OUT_OF_HOST_MEMORY,
  GATEFOLD_INTERNAL_ERROR
} gatefold_status;

/** The message of this thread's latest failure, or "". Valid until the thread's next failure. */
GATEFOLD_EXPORT const char* gatefold_last_error(void);

/* Contexts and streams. Handles may be destroyed in any order, with work in flight. Destroying null does nothing. */

typedef struct gatefold_context gatefold_context; /**< Any thread may use it. */
typedef struct gatefold_stream gatefold_stream;   /**< One thread uses it at a time. */

/** `device_choice` is an index, "gpu", "cpu", part of a name, or null for the default device. */
GATEFOLD_EXPORT gatefold_status gatefold_context_create(const char* device_choice, gatefold_context** context);
/** Works in the caller's context, which it retains. */
GATEFOLD_EXPORT gatefold_status gatefold_context_adopt(cl_context own, cl_device_id device, gatefold_context** context);
GATEFOLD_EXPORT void gatefold_context_destroy(gatefold_context* context);

/** The objects and the name are borrowed from the context. The rest are running totals. */
typedef struct gatefold_context_info {
  cl_context context;
  cl_device_id device;
  const char* device_name;
  int64_t programs_compiled;
  int64_t programs_from_cache;
  int64_t allocations;
} gatefold_context_info;

GATEFOLD_EXPORT gatefold_status gatefold_context_describe(const gatefold_context* context, gatefold_context_info* info);

/** Makes an in-order queue. */
GATEFOLD_EXPORT gatefold_status gatefold_stream_create(const gatefold_context* context, gatefold_stream** stream);
/** Works on the caller's queue, which it retains. */
GATEFOLD_EXPORT gatefold_status gatefold_stream_adopt(const gatefold_context* context, cl_command_queue queue,
                                                      gatefold_stream** stream);
GATEFOLD_EXPORT void gatefold_stream_destroy(gatefold_stream* stream);

typedef struct gatefold_stream_info {
  cl_command_queue queue; /**< Borrowed from the stream. */
  int64_t scratch_bytes;
} gatefold_stream_info;

GATEFOLD_EXPORT gatefold_status gatefold_stream_describe(const gatefold_stream* stream, gatefold_stream_info* info);

/* Views */

typedef int32_t gatefold_type;
enum { GATEFOLD_F32, GATEFOLD_F16, GATEFOLD_BF16, GATEFOLD_I32, GATEFOLD_U8 };

/** Element (i, j, k) lies `offset + i * strides[0] + j * strides[1] + k * strides[2]` elements into the buffer. */
typedef struct gatefold_view {
  cl_mem buffer;
  gatefold_type type;
  int32_t rank;
  int64_t offset;
  int64_t sizes[3];
  int64_t strides[3];
} gatefold_view;

/** Dense row-major views from the start of a buffer. Change their fields for offsets, slices and transposes. */
GATEFOLD_EXPORT gatefold_view gatefold_view_1d(cl_mem buffer, gatefold_type type, int64_t size);
GATEFOLD_EXPORT gatefold_view gatefold_view_2d(cl_mem buffer, gatefold_type type, int64_t rows, int64_t columns);
GATEFOLD_EXPORT gatefold_view gatefold_view_3d(cl_mem buffer, gatefold_type type, int64_t matrices, int64_t rows,
                                               int64_t columns);

/* Calls */

typedef int32_t gatefold_backend;
enum {
  GATEFOLD_BACKEND_ANY,
  GATEFOLD_BACKEND_PORTABLE,
  GATEFOLD_BACKEND_CPU,
  GATEFOLD_BACKEND_NVIDIA_MMA,
  GATEFOLD_BACKEND_NVIDIA_WGMMA,
  GATEFOLD_BACKEND_INTEL_SUBGROUP,
  GATEFOLD_BACKEND_INTEL_XMX,
  GATEFOLD_BACKEND_AMD_WMMA
};

typedef int32_t gatefold_strategy;
enum {
  GATEFOLD_STRATEGY_ANY,
  GATEFOLD_STRATEGY_CELL,
  GATEFOLD_STRATEGY_UNFUSED,
  GATEFOLD_STRATEGY_SEQUENCE,
  GATEFOLD_STRATEGY_RESIDENT
};

typedef int32_t gatefold_action;
enum { GATEFOLD_ACTION_RUN, GATEFOLD_ACTION_PREPARE, GATEFOLD_ACTION_EXPLAIN, GATEFOLD_ACTION_COMPILE };

/** What a call chose, and why. Text that does not fit is cut short. */
typedef struct gatefold_choice {
  char config[512];
  char source[512];
  char shape_class[256];
} gatefold_choice;

/** The last argument of every operation. Null means the same as all zeros. */
typedef struct gatefold_call {
  const cl_event* wait; /**< The work starts after these events. */
  size_t wait_count;
  cl_event* done; /**< Optional. Receives an event that covers all of the work. The caller releases it. */
  gatefold_backend backend;
  gatefold_strategy strategy;
  const char* config;      /**< Optional. Exactly this configuration, as a choice spells it. */
  gatefold_choice* choice; /**< Optional. Receives what was chosen. */
  gatefold_action action;
} gatefold_call;

typedef int32_t gatefold_activation;
enum {
  GATEFOLD_ACTIVATION_NONE,
  GATEFOLD_ACTIVATION_RELU,
  GATEFOLD_ACTIVATION_SIGMOID,
  GATEFOLD_ACTIVATION_TANH,
  GATEFOLD_ACTIVATION_HARD_SIGMOID,
  GATEFOLD_ACTIVATION_GELU,
  GATEFOLD_ACTIVATION_SILU,
  GATEFOLD_ACTIVATION_SWIGLU,
  GATEFOLD_ACTIVATION_CLAMPED_SWIGLU
};

/** The constants of `GATEFOLD_ACTIVATION_CLAMPED_SWIGLU`. A null pointer to them means 7 and 1.702. */
typedef struct gatefold_swiglu_clamp {
  float limit, slope;
} gatefold_swiglu_clamp;

/* The sum: see sum.hpp */

typedef struct gatefold_sum_args {
  const gatefold_view* inputs;
  const float* scales; /**< Null for all ones. */
  size_t count;        /**< Of inputs, and of scales. */
  gatefold_view y;
} gatefold_sum_args;

GATEFOLD_EXPORT gatefold_status gatefold_sum(gatefold_stream* stream, const gatefold_sum_args* terms,
                                             const gatefold_call* call);

/* Packed weights: see packed.hpp */

typedef int32_t gatefold_format;
enum {
  GATEFOLD_FORMAT_DENSE,
  GATEFOLD_FORMAT_Q8_0,
  GATEFOLD_FORMAT_Q4_0,
  GATEFOLD_FORMAT_Q4_K,
  GATEFOLD_FORMAT_Q5_K,
  GATEFOLD_FORMAT_Q6_K,
  GATEFOLD_FORMAT_MXFP4,
  GATEFOLD_FORMAT_FP8,
  GATEFOLD_FORMAT_INT4
};

typedef struct gatefold_stored_matrix {
  gatefold_format format;
  gatefold_view values, scales, zeros;
} gatefold_stored_matrix;

typedef struct gatefold_packed_info {
  int64_t groups, columns, depth, bytes;
} gatefold_packed_info;

typedef struct gatefold_packed
    gatefold_packed; /**< A packed B. Any number of threads and streams may multiply by it. */
/** With `groups` other than zero there is room for so many, of which `stored` has the first. */
GATEFOLD_EXPORT gatefold_status gatefold_packed_create(gatefold_stream* stream, const gatefold_stored_matrix* stored,
                                                       int64_t groups, const gatefold_call* call,
                                                       gatefold_packed** handle);
GATEFOLD_EXPORT void gatefold_packed_destroy(gatefold_packed* handle);
GATEFOLD_EXPORT gatefold_status gatefold_packed_describe(const gatefold_packed* handle, gatefold_packed_info* info);
GATEFOLD_EXPORT gatefold_status gatefold_packed_fill(gatefold_stream* stream, gatefold_packed* handle,
                                                     int64_t first_group, const gatefold_stored_matrix* stored,
                                                     const gatefold_call* call);

/* Matrix products: see gemm.hpp and routing.hpp. `alpha_ptr` and `beta_ptr` point to host floats; null means 1. */

typedef struct gatefold_gemm_args {
  const float *alpha_ptr, *beta_ptr;
  gatefold_view a, b, c, d, bias;
  gatefold_activation activation;
  const gatefold_swiglu_clamp* clamp;
  const gatefold_packed* packed_b; /**< Optional, instead of `b`. */
} gatefold_gemm_args;

typedef struct gatefold_ragged_gemm_args {
  const float *alpha_ptr, *beta_ptr;
  gatefold_view a, b, offsets, c, d, bias, gather, scatter, row_scale;
  gatefold_activation activation;
  int32_t keep_tail; /**< If not zero, rows past the last offset are left alone instead of zeroed. */
  const gatefold_swiglu_clamp* clamp;
  const gatefold_packed* packed_b; /**< Optional, instead of `b`. */
} gatefold_ragged_gemm_args;

typedef struct gatefold_depth_gemm_args {
  const float *alpha_ptr, *beta_ptr;
  gatefold_view a, b, offsets, c, d;
} gatefold_depth_gemm_args;

typedef struct gatefold_route_args {
  gatefold_view expert_ids, weights, offsets, gather, scatter, row_scale;
} gatefold_route_args;

GATEFOLD_EXPORT gatefold_status gatefold_gemm(gatefold_stream* stream, const gatefold_gemm_args* product,
                                              const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_grouped_gemm(gatefold_stream* stream, const gatefold_gemm_args* groups,
                                                      size_t count, const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_ragged_gemm(gatefold_stream* stream, const gatefold_ragged_gemm_args* product,
                                                     const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_depth_gemm(gatefold_stream* stream, const gatefold_depth_gemm_args* product,
                                                    const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_route(gatefold_stream* stream, const gatefold_route_args* routing,
                                               const gatefold_call* call);

/* Routers and the expert layer: see routing.hpp and experts.hpp */

typedef int32_t gatefold_scoring;
enum { GATEFOLD_SCORING_SOFTMAX, GATEFOLD_SCORING_SIGMOID };

typedef struct gatefold_router_rule {
  int32_t top_k;
  gatefold_scoring scoring;
  int32_t keep_scores;        /**< If not zero, the chosen scores are not divided by their sum. */
  int32_t groups, top_groups; /**< Both zero for no groups. */
  const float* scale_ptr;     /**< Null means 1. */
} gatefold_router_rule;

typedef struct gatefold_top_k_args {
  gatefold_view logits, choice_bias, expert_ids, weights;
  gatefold_router_rule rule;
} gatefold_top_k_args;

GATEFOLD_EXPORT gatefold_status gatefold_top_k(gatefold_stream* stream, const gatefold_top_k_args* choice,
                                               const gatefold_call* call);

typedef struct gatefold_experts_weights {
  gatefold_stored_matrix gate_up, gate, up, down;
  gatefold_view gate_up_bias, down_bias;
  int32_t interleaved;
} gatefold_experts_weights;

typedef struct gatefold_router {
  gatefold_view weights, bias, choice_bias;
  gatefold_router_rule rule;
} gatefold_router;

/** Null means the same as all zeros. */
typedef struct gatefold_experts_options {
  gatefold_activation activation; /**< Zero means swiglu. */
  const gatefold_swiglu_clamp* clamp;
  const gatefold_router* router; /**< Optional. */
  int64_t experts;               /**< If not zero, there is room for so many. */
} gatefold_experts_options;

typedef struct gatefold_experts_run_args {
  gatefold_view x, y, expert_ids, weights;
} gatefold_experts_run_args;

typedef struct gatefold_experts_info {
  int64_t bytes;
} gatefold_experts_info;

typedef struct gatefold_experts gatefold_experts; /**< An expert layer. Any number of threads and streams may run it. */
GATEFOLD_EXPORT gatefold_status gatefold_experts_create(gatefold_stream* stream,
                                                        const gatefold_experts_weights* weights,
                                                        const gatefold_experts_options* options,
                                                        const gatefold_call* call, gatefold_experts** handle);
GATEFOLD_EXPORT void gatefold_experts_destroy(gatefold_experts* handle);
GATEFOLD_EXPORT gatefold_status gatefold_experts_describe(const gatefold_experts* handle, gatefold_experts_info* info);
GATEFOLD_EXPORT gatefold_status gatefold_experts_fill(gatefold_stream* stream, gatefold_experts* handle,
                                                      int64_t first_expert, const gatefold_experts_weights* weights,
                                                      const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_experts_run(gatefold_stream* stream, const gatefold_experts* handle,
                                                     const gatefold_experts_run_args* tokens,
                                                     const gatefold_call* call);

/* Recurrent layers: see recurrent.hpp. The three cells share these structs, each under names of its own too. */

typedef int32_t gatefold_layout;
enum { GATEFOLD_LAYOUT_PYTORCH, GATEFOLD_LAYOUT_ONNX, GATEFOLD_LAYOUT_KERAS, GATEFOLD_LAYOUT_ONEDNN };

typedef int32_t gatefold_direction;
enum { GATEFOLD_DIRECTION_FORWARD, GATEFOLD_DIRECTION_REVERSE, GATEFOLD_DIRECTION_BIDIRECTIONAL };

typedef int32_t gatefold_merge;
enum { GATEFOLD_MERGE_CONCAT, GATEFOLD_MERGE_SUM };

typedef struct gatefold_recurrent_weights {
  gatefold_view input, recurrent, bias, recurrent_bias, peepholes, projection;
} gatefold_recurrent_weights, gatefold_gru_weights, gatefold_lstm_weights, gatefold_rnn_weights;

typedef struct gatefold_gate_activation {
  gatefold_activation function;
  float slope;
} gatefold_gate_activation;

enum { GATEFOLD_UNSTATED = -1 };

/** Start from the default options. */
typedef struct gatefold_recurrent_options {
  gatefold_type type;
  gatefold_layout layout;
  gatefold_direction direction;
  gatefold_merge merge;
  int32_t linear_before_reset; /**< GRU: 0, 1, or `GATEFOLD_UNSTATED` where the weights show it. */
  gatefold_gate_activation gate_activation, activation;
  float clip; /**< Zero for none. */
  gatefold_backend backend;
} gatefold_recurrent_options, gatefold_gru_options, gatefold_lstm_options, gatefold_rnn_options;

typedef struct gatefold_recurrent_run_args {
  gatefold_view x, y, h0, h_n, lengths, attention, state_rows, mask, resets, c0, c_n, workspace;
} gatefold_recurrent_run_args, gatefold_gru_run_args, gatefold_lstm_run_args, gatefold_rnn_run_args;

typedef struct gatefold_recurrent_step_args {
  gatefold_view x, y, h0, h_n, attention, state_rows, mask, resets, c0, c_n;
} gatefold_recurrent_step_args, gatefold_gru_step_args, gatefold_lstm_step_args, gatefold_rnn_step_args;

typedef struct gatefold_recurrent_gradients {
  gatefold_view dy, dh_n, dc_n, dx, dh0, dc0;
  const gatefold_recurrent_weights* weights; /**< Optional: one entry for each layer and direction. */
  size_t count;                              /**< Of weights. */
  int32_t accumulate;
} gatefold_recurrent_gradients, gatefold_gru_gradients, gatefold_lstm_gradients, gatefold_rnn_gradients;

typedef struct gatefold_recurrent_info {
  int32_t input_size, hidden_size, output_size, layers, directions, state_size;
  int64_t workspace_width;
} gatefold_recurrent_info, gatefold_gru_info, gatefold_lstm_info, gatefold_rnn_info;

typedef struct gatefold_gru gatefold_gru; /**< Packed weights. Any number of threads and streams may run them. */
/** PyTorch's forward layer in f32. */
GATEFOLD_EXPORT gatefold_gru_options gatefold_gru_default_options(void);
/** `weights` has one entry for each layer and direction. Null `options` are the defaults. */
GATEFOLD_EXPORT gatefold_status gatefold_gru_create(gatefold_stream* stream, const gatefold_gru_weights* weights,
                                                    size_t count, const gatefold_gru_options* options,
                                                    const gatefold_call* call, gatefold_gru** handle);
GATEFOLD_EXPORT void gatefold_gru_destroy(gatefold_gru* handle);
GATEFOLD_EXPORT gatefold_status gatefold_gru_describe(const gatefold_gru* handle, gatefold_gru_info* info);
GATEFOLD_EXPORT gatefold_status gatefold_gru_run(gatefold_stream* stream, const gatefold_gru* handle,
                                                 const gatefold_gru_run_args* sequence, const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_gru_step(gatefold_stream* stream, const gatefold_gru* handle,
                                                  const gatefold_gru_step_args* frame, const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_gru_backward(gatefold_stream* stream, const gatefold_gru* handle,
                                                      const gatefold_gru_run_args* sequence,
                                                      const gatefold_gru_gradients* gradients,
                                                      const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_gru_repack(gatefold_stream* stream, gatefold_gru* handle,
                                                    const gatefold_gru_weights* weights, size_t count,
                                                    const gatefold_call* call);

typedef struct gatefold_lstm gatefold_lstm;
GATEFOLD_EXPORT gatefold_lstm_options gatefold_lstm_default_options(void);
GATEFOLD_EXPORT gatefold_status gatefold_lstm_create(gatefold_stream* stream, const gatefold_lstm_weights* weights,
                                                     size_t count, const gatefold_lstm_options* options,
                                                     const gatefold_call* call, gatefold_lstm** handle);
GATEFOLD_EXPORT void gatefold_lstm_destroy(gatefold_lstm* handle);
GATEFOLD_EXPORT gatefold_status gatefold_lstm_describe(const gatefold_lstm* handle, gatefold_lstm_info* info);
GATEFOLD_EXPORT gatefold_status gatefold_lstm_run(gatefold_stream* stream, const gatefold_lstm* handle,
                                                  const gatefold_lstm_run_args* sequence, const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_lstm_step(gatefold_stream* stream, const gatefold_lstm* handle,
                                                   const gatefold_lstm_step_args* frame, const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_lstm_backward(gatefold_stream* stream, const gatefold_lstm* handle,
                                                       const gatefold_lstm_run_args* sequence,
                                                       const gatefold_lstm_gradients* gradients,
                                                       const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_lstm_repack(gatefold_stream* stream, gatefold_lstm* handle,
                                                     const gatefold_lstm_weights* weights, size_t count,
                                                     const gatefold_call* call);

typedef struct gatefold_rnn gatefold_rnn;
GATEFOLD_EXPORT gatefold_rnn_options gatefold_rnn_default_options(void);
GATEFOLD_EXPORT gatefold_status gatefold_rnn_create(gatefold_stream* stream, const gatefold_rnn_weights* weights,
                                                    size_t count, const gatefold_rnn_options* options,
                                                    const gatefold_call* call, gatefold_rnn** handle);
GATEFOLD_EXPORT void gatefold_rnn_destroy(gatefold_rnn* handle);
GATEFOLD_EXPORT gatefold_status gatefold_rnn_describe(const gatefold_rnn* handle, gatefold_rnn_info* info);
GATEFOLD_EXPORT gatefold_status gatefold_rnn_run(gatefold_stream* stream, const gatefold_rnn* handle,
                                                 const gatefold_rnn_run_args* sequence, const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_rnn_step(gatefold_stream* stream, const gatefold_rnn* handle,
                                                  const gatefold_rnn_step_args* frame, const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_rnn_backward(gatefold_stream* stream, const gatefold_rnn* handle,
                                                      const gatefold_rnn_run_args* sequence,
                                                      const gatefold_rnn_gradients* gradients,
                                                      const gatefold_call* call);
GATEFOLD_EXPORT gatefold_status gatefold_rnn_repack(gatefold_stream* stream, gatefold_rnn* handle,
                                                    const gatefold_rnn_weights* weights, size_t count,
                                                    const gatefold_call* call);

#ifdef __cplusplus
}
#endif
