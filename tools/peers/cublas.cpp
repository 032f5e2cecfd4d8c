// Grouped GEMM on cuBLAS: a call a group, and cublasGemmGroupedBatchedEx.
//
// cuBLAS is column-major, so it computes the transpose, D' = B' A': its first operand is B, and its m is our n.
// CUBLAS_COMPUTE_32F in the default math mode does not use TF32.
#include <cublas_v2.h>

#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "cuda_harness.hpp"

namespace peers {
namespace {

void check(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(what) + ": " + cublasGetStatusName(status));
}

struct Operands {
  Operands(const Gemm& gemm, Dtype dtype)
      : type(dtype == Dtype::f32   ? CUDA_R_32F
             : dtype == Dtype::f16 ? CUDA_R_16F
                                   : CUDA_R_16BF),
        a_operation(gemm.a_is_km ? CUBLAS_OP_T : CUBLAS_OP_N),
        b_operation(gemm.b_is_nk ? CUBLAS_OP_T : CUBLAS_OP_N),
        a(gemm.a_elements, dtype),
        b(gemm.b_elements, dtype, 1.0f / 32),  // Small, so that adding to C on every call does not overflow f16.
        d(gemm.d_elements, dtype) {}

  cudaDataType_t type;
  cublasOperation_t a_operation, b_operation;
  DeviceArray a, b, d;
};

auto shape_of(const Gemm::Group& group) { return std::tuple(group.m, group.n, group.k); }

class Cublas final : public CudaPeer {
 public:
  explicit Cublas(const std::string& device) : CudaPeer(device) {
    cublasHandle_t created;
    check(cublasCreate(&created), "cublasCreate");
    handle_.reset(created, cublasDestroy);
    check(cublasSetStream(created, stream()), "cublasSetStream");
    // With a workspace of its own, cuBLAS would put an allocation into each graph.
    check(cublasSetWorkspace(created, workspace_.data(), workspace_.bytes()), "cublasSetWorkspace");
  }

  void run(const Problem& problem, Dtype dtype, Contest& contest) override {
    const Gemm& gemm = std::get<Gemm>(problem);
    const Operands operands(gemm, dtype);
    contest.attempt("a call a group", [&] { time_separate_calls(gemm, operands, contest); });
    contest.attempt("cublasGemmGroupedBatchedEx", [&] { time_grouped_call(gemm, operands, false, contest); });

    Gemm sorted = gemm;
    auto& groups = sorted.groups;
    std::ranges::stable_sort(groups, std::greater{}, shape_of);
    if (std::ranges::adjacent_find(groups, {}, shape_of) == groups.end()) return;
    contest.attempt("cublasGemmGroupedBatchedEx, equal shapes batched",
                    [&] { time_grouped_call(sorted, operands, true, contest); });
  }

 private:
  static constexpr size_t kWorkspaceBytes = size_t{64} << 20;

  void time_separate_calls(const Gemm& gemm, const Operands& on, Contest& contest) const {
    const float alpha = 1;
    const auto multiply = [&] {
      for (const Gemm::Group& group : gemm.groups) {
        check(cublasGemmEx(handle_.get(), on.b_operation, on.a_operation, group.n, group.m, group.k, &alpha,
                           on.b.at(group.b), on.type, gemm.ldb(group), on.a.at(group.a), on.type, gemm.lda(group),
                           &gemm.beta, on.d.at(group.d), on.type, group.n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
              "cublasGemmEx");
      }
    };
    time_graph_and_eager(contest, multiply, on.d);
  }

  // Shapes and scalars are host arrays with an entry a batch; pointers are device arrays with an entry a matrix.
  void time_grouped_call(const Gemm& gemm, const Operands& on, bool batch_equal_shapes, Contest& contest) const {
    std::vector<int> m, n, k, lda, ldb, batch_sizes;
    std::vector<void*> a, b, d;
    for (const Gemm::Group& group : gemm.groups) {
      a.push_back(on.a.at(group.a));
      b.push_back(on.b.at(group.b));
      d.push_back(on.d.at(group.d));
      if (batch_equal_shapes && !m.empty() && shape_of(group) == std::tuple(m.back(), n.back(), k.back())) {
        ++batch_sizes.back();
        continue;
      }
      m.push_back(group.m);
      n.push_back(group.n);
      k.push_back(group.k);
      lda.push_back(gemm.lda(group));
      ldb.push_back(gemm.ldb(group));
      batch_sizes.push_back(1);
    }
    const int batches = static_cast<int>(batch_sizes.size());
    const std::vector<cublasOperation_t> b_operations(batches, on.b_operation), a_operations(batches, on.a_operation);
    const std::vector<float> alphas(batches, 1), betas(batches, gemm.beta);
    const DeviceArray a_pointers(a), b_pointers(b), d_pointers(d);
    const auto pointers = [](const DeviceArray& array) { return static_cast<void* const*>(array.data()); };

    const auto multiply = [&] {
      check(cublasGemmGroupedBatchedEx(handle_.get(), b_operations.data(), a_operations.data(), n.data(), m.data(),
                                       k.data(), alphas.data(), pointers(b_pointers), on.type, ldb.data(),
                                       pointers(a_pointers), on.type, lda.data(), betas.data(), pointers(d_pointers),
                                       on.type, n.data(), batches, batch_sizes.data(), CUBLAS_COMPUTE_32F),
            "cublasGemmGroupedBatchedEx");
    };
    time_graph_and_eager(contest, multiply, on.d, HostCopies::refuse);
  }

  DeviceArray workspace_{kWorkspaceBytes};
  Owned<cublasHandle_t> handle_;
};

std::optional<Dtype> applies(const Problem& problem, Dtype dtype) {
  return std::holds_alternative<Gemm>(problem) ? std::optional(dtype) : std::nullopt;
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  using namespace peers;
  return run_peer(argc, argv, {"cuBLAS", applies, open_peer<Cublas>, CudaPeer::kTimeoutSeconds});
}
