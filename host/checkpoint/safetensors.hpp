// Reading the safetensors format: a 64-bit length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gatefold/view.hpp"

namespace gatefold::checkpoint {

using Shape = std::vector<std::int64_t>;
using Metadata = std::multimap<std::string, std::string>;

inline constexpr std::int64_t max_header_bytes = 32 << 20;

/// A header's entry, whose bytes are known to lie inside the file.
struct StoredTensor {
  std::string dtype;  ///< As the file spells it.
  Shape shape;
  std::int64_t position = 0;  ///< From the start of the file.
  std::int64_t bytes = 0;
};

struct Header {
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
};

/// Refuses a folder or a file that cannot be opened. The caller adds the path to the message.
std::ifstream open_input(const std::filesystem::path& path);

/// Checks the whole header, and reads none of the data.
Header read_header(std::istream& file);

/// The type that the library holds these values in: f32 for F64, i32 for integers and booleans, and u8 for the bits of
/// 8-bit floats. None if it cannot.
std::optional<DataType> natural_type(const StoredTensor& stored);

/// How a file spells a type.
std::string_view stored_name(DataType type);

/// The elements, each rounded once. Refuses floats as integers and the reverse, and a number that `type` cannot hold.
/// u8 takes the bytes of U8 and of 8-bit floats as they are.
std::vector<std::byte> read_elements(std::istream& file, const StoredTensor& stored, DataType type);

}  // namespace gatefold::checkpoint
