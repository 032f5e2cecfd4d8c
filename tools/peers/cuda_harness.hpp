// What the CUDA peers share: device arrays, and timing a call both eagerly and replayed from a graph.
#pragma once

#include <cuda_runtime_api.h>

#include <type_traits>

#include "harness.hpp"

namespace peers {

void check(cudaError_t status, const char* what);

// Owns one of the opaque pointers of a CUDA library.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Constructors wait for the device, so the contents are ready on every stream.
class DeviceArray {
 public:
  // Uninitialised.
  explicit DeviceArray(size_t bytes);
  // Uniform in [-scale, scale].
  DeviceArray(size_t elements, Dtype dtype, float scale = 1);
  template <typename T>
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size() * sizeof(T)) {
    repeat(values.data(), bytes_);
  }

  void* data() const { return memory_.get(); }
  void* at(size_t element) const { return static_cast<char*>(data()) + element * size_of(dtype_); }
  size_t bytes() const { return bytes_; }

  void clear() const;
  // The values at both ends of the array.
  std::vector<float> sample() const;

 private:
  void repeat(const void* block, size_t block_bytes);

  std::shared_ptr<void> memory_;
  size_t bytes_;
  Dtype dtype_ = Dtype::f32;
};

// Whether a graph of a call may copy from pageable host memory, which every replay then reads again.
enum class HostCopies { allow, refuse };

class CudaPeer : public Peer {
 public:
  static constexpr unsigned kTimeoutSeconds = 10;

  explicit CudaPeer(const std::string& device);
  std::string device() const override { return properties_.name; }
  bool healthy() const override;

 protected:
  const cudaDeviceProp& properties() const { return properties_; }
  cudaStream_t stream() const { return stream_.get(); }

  // `call` enqueues on `stream()` and writes `output`. A replay counts only if it gives the eager call's output.
  void time_graph_and_eager(Contest& contest, const Action& call, const DeviceArray& output,
                            HostCopies copies = HostCopies::allow) const;

 private:
  Owned<cudaGraphExec_t> capture(const Action& call, HostCopies copies) const;

  cudaDeviceProp properties_{};
  Owned<cudaStream_t> stream_;
};

}  // namespace peers
