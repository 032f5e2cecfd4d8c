// Grouped GEMM in f32 on CLBlast, a call a group.
#include <CL/opencl.hpp>
// opencl.hpp selects the OpenCL version, so it comes first.
#include <clblast.h>

#include <algorithm>
#include <stdexcept>

#include "harness.hpp"

namespace peers {
namespace {

void check(clblast::StatusCode status, const char* what) {
  if (status == clblast::StatusCode::kSuccess) return;
  throw std::runtime_error(std::string(what) + ": status " + std::to_string(static_cast<int>(status)));
}

// GPUs come first, so that one is the default.
cl::Device choose_device(const std::string& part) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> devices;
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> found;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &found);
    devices.insert(devices.end(), found.begin(), found.end());
  }
  std::stable_partition(devices.begin(), devices.end(),
                        [](const cl::Device& device) { return device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU; });
  std::vector<std::string> names;
  for (const cl::Device& device : devices) names.push_back(device.getInfo<CL_DEVICE_NAME>());
  return devices[find_device(names, part)];
}

class Clblast final : public Peer {
 public:
  explicit Clblast(const std::string& device) : device_(choose_device(device)) {}

  std::string device() const override { return device_.getInfo<CL_DEVICE_NAME>(); }

  void run(const Problem& problem, Dtype, Contest& contest) override {
    const Gemm& gemm = std::get<Gemm>(problem);
    const cl::Buffer a = random_buffer(gemm.a_elements), b = random_buffer(gemm.b_elements);
    const cl::Buffer d = random_buffer(gemm.d_elements);
    constexpr auto kRowMajor = clblast::Layout::kRowMajor;
    constexpr auto kPlain = clblast::Transpose::kNo;
    const auto b_transpose = gemm.b_is_nk ? clblast::Transpose::kYes : kPlain;

    // Without a scratch buffer from the caller, CLBlast allocates one in every call.
    size_t scratch_bytes = 1;
    for (const Gemm::Group& group : gemm.groups) {
      size_t bytes = 0;
      check(clblast::GemmTempBufferSize<float>(kRowMajor, kPlain, b_transpose, group.m, group.n, group.k, group.a,
                                               group.k, group.b, gemm.ldb(group), group.d, group.n, &queue_(), bytes),
            "GemmTempBufferSize");
      scratch_bytes = std::max(scratch_bytes, bytes);
    }
    const cl::Buffer scratch(context_, CL_MEM_READ_WRITE, scratch_bytes);

    const auto multiply = [&] {
      for (const Gemm::Group& group : gemm.groups) {
        check(clblast::Gemm(kRowMajor, kPlain, b_transpose, group.m, group.n, group.k, 1.0f, a(), group.a, group.k, b(),
                            group.b, gemm.ldb(group), gemm.beta, d(), group.d, group.n, &queue_(), nullptr, scratch()),
              "Gemm");
      }
    };
    contest.attempt("a call a group", [&] { contest.time(multiply, [&] { queue_.finish(); }); });
  }

 private:
  cl::Buffer random_buffer(size_t elements) const {
    std::vector<float> values = random_values(elements);
    return {context_, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, elements * sizeof(float), values.data()};
  }

  cl::Device device_;
  cl::Context context_{device_};
  cl::CommandQueue queue_{context_, device_};
};

std::optional<Dtype> applies(const Problem& problem, Dtype dtype) {
  const auto* const gemm = std::get_if<Gemm>(&problem);
  return gemm != nullptr && !gemm->a_is_km && dtype == Dtype::f32 ? std::optional(dtype) : std::nullopt;
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  using namespace peers;
  return run_peer(argc, argv, {"CLBlast", applies, open_peer<Clblast>});
}
