// `gatefold run`: one operation, from safetensors files to a safetensors file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/stray_tensors.hpp"
#include "files/tensor_files.hpp"
#include "gatefold/checkpoint.hpp"
#include "gatefold/experts.hpp"
#include "options.hpp"

namespace gatefold::cli {

using checkpoint::LooseName;
using checkpoint::refuse_strays;

struct RunRecurrentOptions {
  std::optional<DataType> type{};
  LoadOptions layer{};    ///< Names a cell. Its type and back end are not used.
  bool backward = false;  ///< Also computes the gradients.
};

/// The constants of clamped_swiglu that the user gave.
struct ClampOptions {
  std::optional<float> limit{};
  std::optional<float> slope{};

  /// Refuses either for another activation.
  [[nodiscard]] SwigluClamp for_activation(Activation activation) const;
};

struct RunGemmOptions {
  std::optional<DataType> type{};
  std::optional<DataType> output_type{};
  float alpha = 1;
  float beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  Activation activation = Activation::none;
  ClampOptions clamp{};
  std::optional<WeightFormat> b_format{};
  bool group_over_k = false;
};

struct RunExpertsOptions {
  std::optional<DataType> type{};
  RouterRule rule{};
  std::string router_option{};  ///< One that was given and means nothing without a router
  Activation activation = Activation::swiglu;
  ClampOptions clamp{};
  bool interleaved = false;
  WeightFormat gate_up_format = WeightFormat::dense;
  WeightFormat down_format = WeightFormat::dense;
};

std::vector<NamedTensor> run_recurrent(const TensorFiles& files, const RunRecurrentOptions& options,
                                       const Target& target);
std::vector<NamedTensor> run_gemm(const TensorFiles& files, const RunGemmOptions& options, const Target& target);
std::vector<NamedTensor> run_experts(const TensorFiles& files, const RunExpertsOptions& options, const Target& target);
std::vector<NamedTensor> run_sum(const TensorFiles& files, std::optional<DataType> output_type, const Target& target);

/// Refuses an integer outside [least, most]. An absent tensor passes.
void check_range(std::string_view name, const Tensor& tensor, std::int64_t least, std::int64_t most,
                 std::string_view meaning);

/// Tells a person at a terminal what is about to run, and which of the `inputs` it found.
void announce(const TensorFiles& files, const TensorNames& inputs, std::string_view operation);

/// A dense result, read back under its own shape.
NamedTensor fetch(Stream& stream, std::string name, const View& result);

}  // namespace gatefold::cli
