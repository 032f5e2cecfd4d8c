#include "cuda_harness.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace peers {
namespace {

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visitor>
void with_storage_type(Dtype dtype, const Visitor& visit) {
  if (dtype == Dtype::f32) visit(float{});
  if (dtype == Dtype::f16) visit(__half{});
  if (dtype == Dtype::bf16) visit(__nv_bfloat16{});
}

void synchronize() { check(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }

// Loose, since a library may pick other kernels during capture. NaN agrees with nothing.
bool agree(const std::vector<float>& expected, const std::vector<float>& actual) {
  double error = 0, magnitude = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::abs(expected[i] - actual[i]);
    magnitude += std::abs(expected[i]);
  }
  return error <= 0.05 * magnitude;
}

bool copies_from_pageable_memory(cudaGraph_t graph) {
  size_t count = 0;
  check(cudaGraphGetNodes(graph, nullptr, &count), "cudaGraphGetNodes");
  std::vector<cudaGraphNode_t> nodes(count);
  check(cudaGraphGetNodes(graph, nodes.data(), &count), "cudaGraphGetNodes");
  return std::any_of(nodes.begin(), nodes.end(), [](cudaGraphNode_t node) {
    cudaGraphNodeType type;
    check(cudaGraphNodeGetType(node, &type), "cudaGraphNodeGetType");
    if (type != cudaGraphNodeTypeMemcpy) return false;
    cudaMemcpy3DParms copy{};
    check(cudaGraphMemcpyNodeGetParams(node, &copy), "cudaGraphMemcpyNodeGetParams");
    cudaPointerAttributes source{};
    check(cudaPointerGetAttributes(&source, copy.srcPtr.ptr), "cudaPointerGetAttributes");
    return source.type == cudaMemoryTypeUnregistered;
  });
}

}  // namespace

void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) throw std::runtime_error(std::string(what) + ": " + cudaGetErrorString(status));
}

DeviceArray::DeviceArray(size_t bytes) : bytes_(bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)), "cudaMalloc");
  memory_.reset(memory, cudaFree);
}

DeviceArray::DeviceArray(size_t elements, Dtype dtype, float scale) : DeviceArray(elements * size_of(dtype)) {
  constexpr size_t kBlock = 8 * 4093;  // Keeps copies aligned, yet is no multiple of a likely row length.
  dtype_ = dtype;
  const std::vector<float> values = random_values(std::min(elements, kBlock), scale);
  with_storage_type(dtype, [&]<typename T>(T) {
    const std::vector<T> block(values.begin(), values.end());
    repeat(block.data(), block.size() * sizeof(T));
  });
}

void DeviceArray::repeat(const void* block, size_t block_bytes) {
  char* const base = static_cast<char*>(data());
  check(cudaMemcpy(base, block, block_bytes, cudaMemcpyHostToDevice), "cudaMemcpy");
  for (size_t filled = block_bytes; filled < bytes_; filled *= 2) {
    check(cudaMemcpy(base + filled, base, std::min(filled, bytes_ - filled), cudaMemcpyDeviceToDevice), "cudaMemcpy");
  }
  synchronize();
}

void DeviceArray::clear() const {
  check(cudaMemset(data(), 0, bytes_), "cudaMemset");
  synchronize();
}

std::vector<float> DeviceArray::sample() const {
  const size_t elements = bytes_ / size_of(dtype_);
  const size_t count = std::min<size_t>(elements, 2048);
  std::vector<float> values;
  synchronize();
  with_storage_type(dtype_, [&]<typename T>(T) {
    std::vector<T> stored(count);
    for (const size_t first : {size_t{0}, elements - count}) {
      check(cudaMemcpy(stored.data(), at(first), count * sizeof(T), cudaMemcpyDeviceToHost), "cudaMemcpy");
      for (const T value : stored) values.push_back(static_cast<float>(value));
    }
  });
  return values;
}

CudaPeer::CudaPeer(const std::string& device) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  std::vector<cudaDeviceProp> devices(count);
  std::vector<std::string> names;
  for (int i = 0; i < count; ++i) {
    check(cudaGetDeviceProperties(&devices[i], i), "cudaGetDeviceProperties");
    names.emplace_back(devices[i].name);
  }
  const size_t index = find_device(names, device);
  properties_ = devices[index];
  check(cudaSetDevice(static_cast<int>(index)), "cudaSetDevice");
  cudaStream_t created;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_.reset(created, cudaStreamDestroy);
}

bool CudaPeer::healthy() const {
  cudaGetLastError();  // Clears an error that does not stick, which the next library call would take for its own.
  return cudaDeviceSynchronize() == cudaSuccess;
}

Owned<cudaGraphExec_t> CudaPeer::capture(const Action& call, HostCopies copies) const {
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
  std::exception_ptr failure;
  try {
    call();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(stream(), &graph);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(ended, "cudaStreamEndCapture");
  if (copies == HostCopies::refuse && copies_from_pageable_memory(graph)) {
    throw std::runtime_error("a replay would read host memory that the library may have freed");
  }
  cudaGraphExec_t executable;
  check(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
  return {executable, cudaGraphExecDestroy};
}

void CudaPeer::time_graph_and_eager(Contest& contest, const Action& call, const DeviceArray& output,
                                    HostCopies copies) const {
  const Action finish = [&] { check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize"); };
  const auto output_of = [&](const Action& action) {
    output.clear();
    action();
    return output.sample();
  };
  // Also lets the library load and allocate what it needs before the capture.
  const std::vector<float> expected = output_of(call);
  if (std::ranges::all_of(expected, [](float value) { return value == 0; })) {
    throw std::runtime_error("the call wrote no output");
  }

  // Replays usually win, and timing the winner first lets the others be dropped early.
  contest.attempt("graph", [&] {
    const auto graph = capture(call, copies);
    const Action replay = [&] { check(cudaGraphLaunch(graph.get(), stream()), "cudaGraphLaunch"); };
    if (!agree(expected, output_of(replay))) throw std::runtime_error("the replay differs from the eager call");
    contest.time(replay, finish);
  });
  contest.attempt("eager", [&] { contest.time(call, finish); });
}

}  // namespace peers
