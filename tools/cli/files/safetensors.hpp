// Writing safetensors files.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "reference/tensor.hpp"

namespace gatefold::cli {

using reference::Shape;
using reference::Tensor;

struct NamedTensor {
  std::string name;
  Shape shape;      ///< Of any rank.
  Tensor elements;  ///< Dense.
};

/// The file appears whole or not at all.
void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

}  // namespace gatefold::cli
