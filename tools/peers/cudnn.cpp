// cuDNN's recurrent layers with initial and final states, under each algorithm, math type and data layout: inference,
// or a training step with the gradients of x, the states and the weights.
#include <cudnn.h>

#include <cmath>
#include <stdexcept>

#include "cuda_harness.hpp"

namespace peers {
namespace {

void check(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(what) + ": " + cudnnGetErrorString(status));
}

template <typename Handle>
Owned<Handle> create(cudnnStatus_t (*make)(Handle*), cudnnStatus_t (*destroy)(Handle)) {
  Handle handle;
  check(make(&handle), "creating a cuDNN object");
  return {handle, destroy};
}

cudnnDataType_t cudnn_type(Dtype dtype) {
  return dtype == Dtype::f32 ? CUDNN_DATA_FLOAT : dtype == Dtype::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

cudnnRNNMode_t cudnn_cell(Cell cell) {
  constexpr cudnnRNNMode_t modes[] = {CUDNN_GRU, CUDNN_LSTM, CUDNN_RNN_TANH, CUDNN_RNN_RELU};
  return modes[static_cast<int>(cell)];
}

struct Method {
  std::string name;
  Dtype dtype;
  cudnnRNNAlgo_t algorithm;
  cudnnMathType_t math;
  bool padded;
};

// `dtype` is f32, or f16 for both 16-bit types.
std::vector<Method> list_methods(const Recurrent& network, Dtype dtype, const cudaDeviceProp& device) {
  const bool is_f32 = dtype == Dtype::f32;
  const cudnnMathType_t plain_math = is_f32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;  // FMA_MATH rules out TF32.
  std::vector<Method> methods;
  const auto add = [&](const std::string& name, cudnnRNNAlgo_t algorithm, Dtype type) {
    const std::string prefix = name_of(type) + ", " + name;
    const cudnnMathType_t math = is_f32 ? plain_math : CUDNN_TENSOR_OP_MATH;
    methods.push_back({prefix + ", packed", type, algorithm, math, false});
    methods.push_back({prefix + ", padded", type, algorithm, math, true});
    if (!is_f32) methods.push_back({prefix + ", packed, default math", type, algorithm, plain_math, false});
  };
  for (const Dtype type : is_f32 ? std::vector{Dtype::f32} : std::vector{Dtype::f16, Dtype::bf16}) {
    add("standard", CUDNN_RNN_ALGO_STANDARD, type);
    add("persist_static", CUDNN_RNN_ALGO_PERSIST_STATIC, type);
    add("persist_static_small_h", CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, type);
  }

  // This one costs a run-time compilation. It has no bf16 form, and needs the recurrent weights to fit on the chip.
  const size_t weight_bytes = size_of(dtype) * network.gates() * network.hidden * network.state();
  const size_t register_bytes = size_t{4} * device.regsPerMultiprocessor * device.multiProcessorCount;
  if (weight_bytes <= register_bytes) {
    methods.push_back(
        {name_of(dtype) + ", persist_dynamic, packed", dtype, CUDNN_RNN_ALGO_PERSIST_DYNAMIC, plain_math, false});
  }
  return methods;
}

class Cudnn final : public CudaPeer {
 public:
  explicit Cudnn(const std::string& device) : CudaPeer(device) {
    check(cudnnSetStream(handle_.get(), stream()), "cudnnSetStream");
    check(cudnnSetDropoutDescriptor(no_dropout_.get(), handle_.get(), 0, nullptr, 0, 0), "cudnnSetDropoutDescriptor");
  }

  void run(const Problem& problem, Dtype dtype, Contest& contest) override {
    const Recurrent& network = std::get<Recurrent>(problem);
    for (const Method& method : list_methods(network, dtype, properties())) {
      contest.attempt(method.name, [&] { time_method(network, method, contest); });
    }
  }

 private:
  Owned<cudnnRNNDescriptor_t> describe_network(const Recurrent& network, const Method& method) const {
    auto rnn = create(cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor);
    check(cudnnSetRNNDescriptor_v8(rnn.get(), method.algorithm, cudnn_cell(network.cell), CUDNN_RNN_DOUBLE_BIAS,
                                   network.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
                                   CUDNN_LINEAR_INPUT, cudnn_type(method.dtype), CUDNN_DATA_FLOAT, method.math,
                                   network.input, network.hidden,
                                   /*projSize=*/network.state(), network.layers, no_dropout_.get(),
                                   method.padded ? CUDNN_RNN_PADDED_IO_ENABLED : CUDNN_RNN_PADDED_IO_DISABLED),
          "cudnnSetRNNDescriptor_v8");
    if (method.algorithm == CUDNN_RNN_ALGO_PERSIST_DYNAMIC) {
      check(cudnnBuildRNNDynamic(handle_.get(), rnn.get(), network.batch), "cudnnBuildRNNDynamic");
    }
    return rnn;
  }

  static Owned<cudnnRNNDataDescriptor_t> describe_sequence(const Recurrent& network, const Method& method,
                                                           const std::vector<int>& lengths, int width) {
    auto sequence = create(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor);
    const auto layout =
        method.padded ? CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED : CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
    check(cudnnSetRNNDataDescriptor(sequence.get(), cudnn_type(method.dtype), layout, network.steps, network.batch,
                                    width, lengths.data(), nullptr),
          "cudnnSetRNNDataDescriptor");
    return sequence;
  }

  static Owned<cudnnTensorDescriptor_t> describe_state(const Recurrent& network, Dtype dtype, int width) {
    auto state = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    const int sizes[] = {network.layers * network.directions, network.batch, width};
    const int strides[] = {network.batch * width, width, 1};
    check(cudnnSetTensorNdDescriptor(state.get(), cudnn_type(dtype), 3, sizes, strides), "cudnnSetTensorNdDescriptor");
    return state;
  }

  void time_method(const Recurrent& network, const Method& method, Contest& contest) const {
    const Dtype dtype = method.dtype;
    const std::vector<int> lengths(network.batch, network.steps);
    const auto rnn = describe_network(network, method);
    const auto x_layout = describe_sequence(network, method, lengths, network.input);
    const auto y_layout = describe_sequence(network, method, lengths, network.directions * network.state());
    const auto h_layout = describe_state(network, dtype, network.state());
    const auto c_layout = describe_state(network, dtype, network.hidden);

    const cudnnForwardMode_t mode = network.backward ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
    size_t weight_bytes = 0, workspace_bytes = 0, reserve_bytes = 0;
    check(cudnnGetRNNWeightSpaceSize(handle_.get(), rnn.get(), &weight_bytes), "cudnnGetRNNWeightSpaceSize");
    check(cudnnGetRNNTempSpaceSizes(handle_.get(), rnn.get(), mode, x_layout.get(), &workspace_bytes, &reserve_bytes),
          "cudnnGetRNNTempSpaceSizes");

    const size_t rows = static_cast<size_t>(network.steps) * network.batch;
    const size_t state_rows = static_cast<size_t>(network.layers) * network.directions * network.batch;
    const DeviceArray weights(weight_bytes / size_of(dtype), dtype, 1 / std::sqrt(static_cast<float>(network.hidden)));
    const DeviceArray x(rows * network.input, dtype), y(rows * network.directions * network.state(), dtype);
    const DeviceArray h0(state_rows * network.state(), dtype), h_n(state_rows * network.state(), dtype);
    const DeviceArray c0(state_rows * network.hidden, dtype), c_n(state_rows * network.hidden, dtype);
    const bool has_c = network.cell == Cell::lstm;
    const DeviceArray device_lengths(lengths), workspace(workspace_bytes), reserve(reserve_bytes);
    const auto* const steps = static_cast<const int32_t*>(device_lengths.data());
    const auto c = [&](const DeviceArray& array) { return has_c ? array.data() : nullptr; };

    const auto forward = [&] {
      check(cudnnRNNForward(handle_.get(), rnn.get(), mode, steps, x_layout.get(), x.data(), y_layout.get(), y.data(),
                            h_layout.get(), h0.data(), h_n.data(), c_layout.get(), c(c0), c(c_n), weight_bytes,
                            weights.data(), workspace_bytes, workspace.data(), reserve_bytes,
                            network.backward ? reserve.data() : nullptr),
            "cudnnRNNForward");
    };
    if (!network.backward) return time_graph_and_eager(contest, forward, y);

    // cuDNN can only add to the weights' gradients. Clearing them is left out, in its favour.
    const DeviceArray dx(rows * network.input, dtype), dy(rows * network.directions * network.state(), dtype);
    const DeviceArray dh0(state_rows * network.state(), dtype), dh_n(state_rows * network.state(), dtype);
    const DeviceArray dc0(state_rows * network.hidden, dtype), dc_n(state_rows * network.hidden, dtype);
    const DeviceArray gradients(weight_bytes / size_of(dtype), dtype);
    const auto training_step = [&] {
      forward();
      check(cudnnRNNBackwardData_v8(handle_.get(), rnn.get(), steps, y_layout.get(), y.data(), dy.data(),
                                    x_layout.get(), dx.data(), h_layout.get(), h0.data(), dh_n.data(), dh0.data(),
                                    c_layout.get(), c(c0), c(dc_n), c(dc0), weight_bytes, weights.data(),
                                    workspace_bytes, workspace.data(), reserve_bytes, reserve.data()),
            "cudnnRNNBackwardData_v8");
      check(cudnnRNNBackwardWeights_v8(handle_.get(), rnn.get(), CUDNN_WGRAD_MODE_ADD, steps, x_layout.get(), x.data(),
                                       h_layout.get(), h0.data(), y_layout.get(), y.data(), weight_bytes,
                                       gradients.data(), workspace_bytes, workspace.data(), reserve_bytes,
                                       reserve.data()),
            "cudnnRNNBackwardWeights_v8");
    };
    time_graph_and_eager(contest, training_step, dx);
  }

  Owned<cudnnHandle_t> handle_ = create(cudnnCreate, cudnnDestroy);
  Owned<cudnnDropoutDescriptor_t> no_dropout_ = create(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
};

std::optional<Dtype> applies(const Problem& problem, Dtype dtype) {
  if (!std::holds_alternative<Recurrent>(problem)) return std::nullopt;
  return dtype == Dtype::f32 ? Dtype::f32 : Dtype::f16;
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  using namespace peers;
  return run_peer(argc, argv, {"cuDNN", applies, open_peer<Cudnn>, CudaPeer::kTimeoutSeconds});
}
