// `gatefold run`: one operation, from safetensors files to a safetensors file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/stray_tensors.hpp"
#include "files/tensor_files.hpp"
#include "gatefold/checkpoint.hpp"
#include "options.hpp"

namespace gatefold::cli {

using checkpoint::LooseName;
using checkpoint::refuse_strays;

struct RunRecurrentOptions {
  std::optional<DataType> type{};
  LoadOptions layer{};    ///< Names a cell. Its type and back end are not used.
  bool backward = false;  ///< Also computes the gradients.
};

struct RunGemmOptions {
  std::optional<DataType> type{};
  std::optional<DataType> output_type{};
  float alpha = 1;
  float beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  Activation activation = Activation::none;
};

std::vector<NamedTensor> run_recurrent(const TensorFiles& files, const RunRecurrentOptions& options,
                                       const Target& target);
std::vector<NamedTensor> run_gemm(const TensorFiles& files, const RunGemmOptions& options, const Target& target);
std::vector<NamedTensor> run_sum(const TensorFiles& files, std::optional<DataType> output_type, const Target& target);

/// Refuses an integer outside [least, most]. An absent tensor passes.
void check_range(std::string_view name, const Tensor& tensor, std::int64_t least, std::int64_t most,
                 std::string_view meaning);

/// Tells a person at a terminal what is about to run, and which of the `inputs` it found.
void announce(const TensorFiles& files, const TensorNames& inputs, std::string_view operation);

/// A dense result, read back under its own shape.
NamedTensor fetch(Stream& stream, std::string name, const View& result);

}  // namespace gatefold::cli
