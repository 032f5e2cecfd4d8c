// The C API's functions. Each converts its arguments and makes one C++ call.

#include "c_api/convert.hpp"

struct gatefold_context {
  gatefold::Context object;
};
struct gatefold_stream {
  gatefold::Stream object;
};
struct gatefold_experts {
  gatefold::ExpertLayer object;
};

namespace gatefold::c_api {
namespace {

thread_local std::string last_error;

gatefold_status record_failure(gatefold_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

template <class Work>
gatefold_status guarded(const Work& work) noexcept {
  try {
    work();
    return GATEFOLD_SUCCESS;
  } catch (const InvalidArgument& error) {
    return record_failure(GATEFOLD_INVALID_ARGUMENT, error.what());
  } catch (const DeviceError& error) {
    return record_failure(GATEFOLD_DEVICE_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return record_failure(GATEFOLD_OUT_OF_HOST_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return record_failure(GATEFOLD_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record_failure(GATEFOLD_INTERNAL_ERROR, "an unknown exception was thrown");
  }
}

// Runs `work(Stream&, const Call&)`, and hands back its choice.
template <class Work>
gatefold_status on_stream(gatefold_stream* stream, const gatefold_call* given, const Work& work) noexcept {
  return guarded([&] {
    Call call = given != nullptr ? from_c(*given) : Call{};
    Choice choice;
    if (given != nullptr && given->choice != nullptr) call.choice = &choice;
    work(required(stream, "stream").object, call);
    if (call.choice != nullptr) *given->choice = to_c(choice);
  });
}

// `handle` is checked before anything is made.
template <class Handle, class... Arguments>
void create(Handle*& handle, Arguments&&... arguments) {
  handle = new Handle{decltype(Handle::object)(std::forward<Arguments>(arguments)...)};
}

gatefold_view dense_view(cl_mem buffer, gatefold_type type, std::initializer_list<std::int64_t> shape) {
  return to_c(View(buffer, static_cast<DataType>(type), shape));
}

}  // namespace
}  // namespace gatefold::c_api

using namespace gatefold;
using namespace gatefold::c_api;

const char* gatefold_last_error() { return last_error.c_str(); }

gatefold_status gatefold_context_create(const char* device_choice, gatefold_context** context) {
  return guarded([&] { create(required(context, "context"), device_choice != nullptr ? device_choice : ""); });
}

gatefold_status gatefold_context_adopt(cl_context own, cl_device_id device, gatefold_context** context) {
  return guarded([&] { create(required(context, "context"), own, device); });
}

void gatefold_context_destroy(gatefold_context* context) { delete context; }

gatefold_status gatefold_context_describe(const gatefold_context* context, gatefold_context_info* info) {
  return guarded([&] {
    const Context& object = required(context, "context").object;
    const Statistics totals = object.statistics();
    required(info, "info") = {.context = object.get(),
                              .device = object.device().id,
                              .device_name = object.device().name.c_str(),
                              .programs_compiled = totals.programs_compiled,
                              .programs_from_cache = totals.programs_from_cache,
                              .allocations = totals.allocations};
  });
}

gatefold_status gatefold_stream_create(const gatefold_context* context, gatefold_stream** stream) {
  return guarded([&] { create(required(stream, "stream"), required(context, "context").object); });
}

gatefold_status gatefold_stream_adopt(const gatefold_context* context, cl_command_queue queue,
                                      gatefold_stream** stream) {
  return guarded([&] { create(required(stream, "stream"), required(context, "context").object, queue); });
}

void gatefold_stream_destroy(gatefold_stream* stream) { delete stream; }

gatefold_status gatefold_stream_describe(const gatefold_stream* stream, gatefold_stream_info* info) {
  return guarded([&] {
    const Stream& object = required(stream, "stream").object;
    required(info, "info") = {object.get(), object.scratch_bytes()};
  });
}

gatefold_view gatefold_view_1d(cl_mem buffer, gatefold_type type, int64_t size) {
  return dense_view(buffer, type, {size});
}

gatefold_view gatefold_view_2d(cl_mem buffer, gatefold_type type, int64_t rows, int64_t columns) {
  return dense_view(buffer, type, {rows, columns});
}

gatefold_view gatefold_view_3d(cl_mem buffer, gatefold_type type, int64_t matrices, int64_t rows, int64_t columns) {
  return dense_view(buffer, type, {matrices, rows, columns});
}

gatefold_status gatefold_sum(gatefold_stream* stream, const gatefold_sum_args* terms, const gatefold_call* call) {
  return on_stream(stream, call, [&](Stream& on, const Call& how) {
    const gatefold_sum_args& args = required(terms, "terms");
    const std::vector<View> inputs = list_from_c(args.inputs, args.count, "inputs");
    sum(on, {inputs, {args.scales, args.scales != nullptr ? args.count : 0}, from_c(args.y)}, how);
  });
}

gatefold_status gatefold_packed_create(gatefold_stream* stream, const gatefold_stored_matrix* stored, int64_t groups,
                                       const gatefold_call* call, gatefold_packed** handle) {
  return on_stream(stream, call, [&](Stream& on, const Call& how) {
    create(required(handle, "packed"), on, from_c(required(stored, "stored")), room_of(groups), how);
  });
}

void gatefold_packed_destroy(gatefold_packed* handle) { delete handle; }

gatefold_status gatefold_packed_describe(const gatefold_packed* handle, gatefold_packed_info* info) {
  return guarded([&] {
    const PackedMatrix& object = required(handle, "packed").object;
    required(info, "info") = {object.groups(), object.columns(), object.depth(), object.bytes()};
  });
}

gatefold_status gatefold_packed_fill(gatefold_stream* stream, gatefold_packed* handle, int64_t first_group,
                                     const gatefold_stored_matrix* stored, const gatefold_call* call) {
  return on_stream(stream, call, [&](Stream& on, const Call& how) {
    required(handle, "packed").object.fill(on, first_group, from_c(required(stored, "stored")), how);
  });
}

gatefold_status gatefold_gemm(gatefold_stream* stream, const gatefold_gemm_args* product, const gatefold_call* call) {
  return on_stream(stream, call,
                   [&](Stream& on, const Call& how) { gemm(on, from_c(required(product, "product")), how); });
}

gatefold_status gatefold_grouped_gemm(gatefold_stream* stream, const gatefold_gemm_args* groups, size_t count,
                                      const gatefold_call* call) {
  return on_stream(stream, call,
                   [&](Stream& on, const Call& how) { grouped_gemm(on, list_from_c(groups, count, "groups"), how); });
}

gatefold_status gatefold_ragged_gemm(gatefold_stream* stream, const gatefold_ragged_gemm_args* product,
                                     const gatefold_call* call) {
  return on_stream(stream, call,
                   [&](Stream& on, const Call& how) { grouped_gemm(on, from_c(required(product, "product")), how); });
}

gatefold_status gatefold_depth_gemm(gatefold_stream* stream, const gatefold_depth_gemm_args* product,
                                    const gatefold_call* call) {
  return on_stream(stream, call,
                   [&](Stream& on, const Call& how) { depth_gemm(on, from_c(required(product, "product")), how); });
}

gatefold_status gatefold_route(gatefold_stream* stream, const gatefold_route_args* routing, const gatefold_call* call) {
  return on_stream(stream, call,
                   [&](Stream& on, const Call& how) { route(on, from_c(required(routing, "routing")), how); });
}

gatefold_status gatefold_top_k(gatefold_stream* stream, const gatefold_top_k_args* choice, const gatefold_call* call) {
  return on_stream(stream, call,
                   [&](Stream& on, const Call& how) { top_k(on, from_c(required(choice, "choice")), how); });
}

gatefold_status gatefold_experts_create(gatefold_stream* stream, const gatefold_experts_weights* weights,
                                        const gatefold_experts_options* options, const gatefold_call* call,
                                        gatefold_experts** handle) {
  return on_stream(stream, call, [&](Stream& on, const Call& how) {
    create(required(handle, "experts"), on, from_c(required(weights, "weights")),
           options != nullptr ? from_c(*options) : ExpertOptions{}, how);
  });
}

void gatefold_experts_destroy(gatefold_experts* handle) { delete handle; }

gatefold_status gatefold_experts_describe(const gatefold_experts* handle, gatefold_experts_info* info) {
  return guarded([&] { required(info, "info") = {required(handle, "experts").object.bytes()}; });
}

gatefold_status gatefold_experts_fill(gatefold_stream* stream, gatefold_experts* handle, int64_t first_expert,
                                      const gatefold_experts_weights* weights, const gatefold_call* call) {
  return on_stream(stream, call, [&](Stream& on, const Call& how) {
    required(handle, "experts").object.fill(on, first_expert, from_c(required(weights, "weights")), how);
  });
}

gatefold_status gatefold_experts_run(gatefold_stream* stream, const gatefold_experts* handle,
                                     const gatefold_experts_run_args* tokens, const gatefold_call* call) {
  return on_stream(stream, call, [&](Stream& on, const Call& how) {
    required(handle, "experts").object.run(on, from_c(required(tokens, "tokens")), how);
  });
}

// A cell's handle and functions. They differ only in its name and its class.
#define DEFINE_CELL(cell, Class)                                                                                       \
  struct gatefold_##cell {                                                                                             \
    Class object;                                                                                                      \
  };                                                                                                                   \
  gatefold_recurrent_options gatefold_##cell##_default_options() { return to_c(RecurrentOptions{}); }                  \
  gatefold_status gatefold_##cell##_create(gatefold_stream* stream, const gatefold_recurrent_weights* weights,         \
                                           size_t count, const gatefold_recurrent_options* options,                    \
                                           const gatefold_call* call, gatefold_##cell** handle) {                      \
    return on_stream(stream, call, [&](Stream& on, const Call& how) {                                                  \
      create(required(handle, #cell), on, list_from_c(weights, count, "weights"),                                      \
             options != nullptr ? from_c(*options) : RecurrentOptions{}, how);                                         \
    });                                                                                                                \
  }                                                                                                                    \
  void gatefold_##cell##_destroy(gatefold_##cell* handle) { delete handle; }                                           \
  gatefold_status gatefold_##cell##_describe(const gatefold_##cell* handle, gatefold_recurrent_info* info) {           \
    return guarded([&] {                                                                                               \
      const Recurrent& object = required(handle, #cell).object;                                                        \
      required(info, "info") = {object.input_size(), object.hidden_size(), object.output_size(),    object.layers(),   \
                                object.directions(), object.state_size(),  object.workspace_width()};                  \
    });                                                                                                                \
  }                                                                                                                    \
  gatefold_status gatefold_##cell##_run(gatefold_stream* stream, const gatefold_##cell* handle,                        \
                                        const gatefold_recurrent_run_args* sequence, const gatefold_call* call) {      \
    return on_stream(stream, call, [&](Stream& on, const Call& how) {                                                  \
      required(handle, #cell).object.run(on, from_c(required(sequence, "sequence")), how);                             \
    });                                                                                                                \
  }                                                                                                                    \
  gatefold_status gatefold_##cell##_step(gatefold_stream* stream, const gatefold_##cell* handle,                       \
                                         const gatefold_recurrent_step_args* frame, const gatefold_call* call) {       \
    return on_stream(stream, call, [&](Stream& on, const Call& how) {                                                  \
      required(handle, #cell).object.step(on, from_c(required(frame, "frame")), how);                                  \
    });                                                                                                                \
  }                                                                                                                    \
  gatefold_status gatefold_##cell##_backward(                                                                          \
      gatefold_stream* stream, const gatefold_##cell* handle, const gatefold_recurrent_run_args* sequence,             \
      const gatefold_recurrent_gradients* gradients, const gatefold_call* call) {                                      \
    return on_stream(stream, call, [&](Stream& on, const Call& how) {                                                  \
      const gatefold_recurrent_gradients& args = required(gradients, "gradients");                                     \
      const std::vector<CellWeights> weights = list_from_c(args.weights, args.count, "gradients.weights");             \
      required(handle, #cell).object.backward(on, from_c(required(sequence, "sequence")), from_c(args, weights), how); \
    });                                                                                                                \
  }                                                                                                                    \
  gatefold_status gatefold_##cell##_repack(gatefold_stream* stream, gatefold_##cell* handle,                           \
                                           const gatefold_recurrent_weights* weights, size_t count,                    \
                                           const gatefold_call* call) {                                                \
    return on_stream(stream, call, [&](Stream& on, const Call& how) {                                                  \
      required(handle, #cell).object.repack(on, list_from_c(weights, count, "weights"), how);                          \
    });                                                                                                                \
  }

DEFINE_CELL(gru, Gru)
DEFINE_CELL(lstm, Lstm)
DEFINE_CELL(rnn, Rnn)
