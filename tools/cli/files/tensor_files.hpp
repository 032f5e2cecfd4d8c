// The tensors of safetensors files, as the host tensors that the command computes with.
#pragma once

#include "checkpoint/tensor_files.hpp"
#include "files/safetensors.hpp"

namespace gatefold::cli {

using checkpoint::TensorNames;

class TensorFiles : public checkpoint::TensorFiles {
 public:
  using checkpoint::TensorFiles::TensorFiles;

  /// All elements along one axis.
  [[nodiscard]] Tensor load_flat(const std::string& name, DataType type) const;
  /// Refuses any shape but `expected`, whose meaning `axes` shows.
  [[nodiscard]] Tensor load(const std::string& name, DataType type, const Shape& expected, std::string_view axes) const;
  /// The same, but absent if no file holds it.
  [[nodiscard]] Tensor load_optional(const std::string& name, DataType type, const Shape& expected,
                                     std::string_view axes) const;
  /// As `load_optional`, in the tensor's own floating type.
  [[nodiscard]] Tensor load_unconverted(const std::string& name, const Shape& expected, std::string_view axes) const;
  /// As `load_optional`, from integers or booleans into i32.
  [[nodiscard]] Tensor load_flags(const std::string& name, const Shape& expected, std::string_view axes) const;
};

}  // namespace gatefold::cli
