// The safetensors format: a 64-bit length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "reference/tensor.hpp"

namespace gatefold::cli {

using reference::Shape;
using reference::Tensor;

inline constexpr std::int64_t max_header_bytes = 32 << 20;

/// A header's entry, whose bytes are known to lie inside the file.
struct StoredTensor {
  std::string dtype;  ///< As the file spells it.
  Shape shape;
  std::int64_t position = 0;  ///< From the start of the file.
  std::int64_t bytes = 0;
};

/// Checks the whole header, and reads none of the data.
std::map<std::string, StoredTensor> read_header(std::istream& file);

/// The type that the library holds these values in: f32 for F64 and i32 for integers and booleans. None if it cannot.
std::optional<DataType> natural_type(const StoredTensor& stored);

/// The elements along one axis, each rounded once. Refuses floats as integers and the reverse, and a number that
/// `type` cannot hold.
Tensor read_elements(std::istream& file, const StoredTensor& stored, DataType type);

struct NamedTensor {
  std::string name;
  Shape shape;      ///< Of any rank.
  Tensor elements;  ///< Dense.
};

/// The file appears whole or not at all.
void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

}  // namespace gatefold::cli
