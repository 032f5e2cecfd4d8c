#include "checkpoint/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <tuple>

#include "checkpoint/json_input.hpp"
#include "checkpoint/numbers.hpp"
#include "checkpoint/refuse.hpp"

namespace gatefold::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are read without swapping bytes");

constexpr std::int64_t length_bytes = sizeof(std::uint64_t);
/// Keeps strides and byte counts far from overflow, those of empty tensors too.
constexpr std::int64_t max_elements = std::int64_t{1} << 56;

struct StoredType {
  std::string_view name;
  int bytes;
  DataType natural;
};

/// The exact forms come first, so that `stored_name` finds them.
constexpr std::array<StoredType, 11> stored_types{{{"F32", 4, DataType::f32},
                                                   {"F16", 2, DataType::f16},
                                                   {"BF16", 2, DataType::bf16},
                                                   {"I32", 4, DataType::i32},
                                                   {"F64", 8, DataType::f32},
                                                   {"I64", 8, DataType::i32},
                                                   {"I8", 1, DataType::i32},
                                                   {"U8", 1, DataType::i32},
                                                   {"BOOL", 1, DataType::i32},
                                                   {"F8_E4M3", 1, DataType::u8},
                                                   {"F8_E8M0", 1, DataType::u8}}};

const StoredType* find_stored_type(std::string_view name) {
  const auto found = std::ranges::find(stored_types, name, &StoredType::name);
  return found == stored_types.end() ? nullptr : &*found;
}

void read_exactly(std::istream& file, void* destination, std::int64_t bytes) {
  if (!file.read(static_cast<char*>(destination), bytes)) refuse("the file ends early, or cannot be read");
}

StoredTensor read_entry(const nlohmann::json& entry, std::int64_t data_start, std::int64_t data_bytes) {
  const auto field = [&](const char* key, nlohmann::json::value_t kind) -> const nlohmann::json& {
    if (!entry.contains(key) || entry[key].type() != kind) refuse("{} has no valid \"{}\"", excerpt(entry), key);
    return entry[key];
  };
  StoredTensor stored;
  stored.dtype = field("dtype", nlohmann::json::value_t::string).get<std::string>();

  const nlohmann::json& shape = field("shape", nlohmann::json::value_t::array);
  std::int64_t nonzero_product = 1;
  for (const nlohmann::json& axis : shape) {
    stored.shape.push_back(within("shape", [&] { return whole_number(axis, 0, max_elements); }));
    const std::int64_t factor = std::max<std::int64_t>(stored.shape.back(), 1);
    if (factor > max_elements / nonzero_product) refuse("shape {} has more than 2^56 elements", excerpt(shape));
    nonzero_product *= factor;
  }

  const nlohmann::json& offsets = field("data_offsets", nlohmann::json::value_t::array);
  if (offsets.size() != 2) refuse("data_offsets is {}, not a start and an end", excerpt(offsets));
  const auto offset = [&](int index, std::int64_t least) {
    return within("data_offsets", [&] { return whole_number(offsets[index], least, INT64_MAX); });
  };
  const std::int64_t begin = offset(0, 0);
  const std::int64_t end = offset(1, begin);
  if (end > data_bytes) refuse("ends at byte {} of the data, but the file is cut short at {}", end, data_bytes);
  stored.position = data_start + begin;
  stored.bytes = end - begin;

  if (const StoredType* type = find_stored_type(stored.dtype)) {
    const std::int64_t needed = std::ranges::count(stored.shape, 0) > 0 ? 0 : nonzero_product * type->bytes;
    if (needed != stored.bytes) {
      refuse("{} {} takes {} bytes, but data_offsets gives it {}", stored.dtype, excerpt(shape), needed, stored.bytes);
    }
  }
  return stored;
}

/// The format wants strings. Other values are kept as their text, which only a reader of that key has to judge.
Metadata read_metadata(const nlohmann::json& entries) {
  Metadata metadata;
  for (const auto& item : entries.items()) {
    metadata.emplace(item.key(), item.value().is_string() ? item.value().get<std::string>() : item.value().dump());
  }
  return metadata;
}

void refuse_overlaps(const std::map<std::string, StoredTensor>& tensors) {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::string_view>> ranges;
  for (const auto& [name, stored] : tensors) {
    if (stored.bytes > 0) ranges.emplace_back(stored.position, stored.position + stored.bytes, name);
  }
  std::ranges::sort(ranges);
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    if (std::get<0>(ranges[i]) < std::get<1>(ranges[i - 1])) {
      refuse("the bytes of {} and {} overlap", std::get<2>(ranges[i - 1]), std::get<2>(ranges[i]));
    }
  }
}

double decode_stored(const StoredType& type, std::uint64_t bits, std::int64_t index) {
  if (type.name == "I8") return static_cast<std::int8_t>(bits);
  if (type.bytes < 8) return decode(type.natural, static_cast<std::uint32_t>(bits));
  if (type.natural == DataType::f32) return std::bit_cast<double>(bits);
  const auto value = std::bit_cast<std::int64_t>(bits);
  if (!std::in_range<std::int32_t>(value)) refuse("element {} is {}, which does not fit in 32 bits", index, value);
  return static_cast<double>(value);
}

}  // namespace

std::ifstream open_input(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse("cannot be opened: {}", std::strerror(errno));
  if (std::filesystem::is_directory(path)) refuse("is a folder, not a file");
  return file;
}

Header read_header(std::istream& file) {
  const std::int64_t file_bytes = file.seekg(0, std::ios::end).tellg();
  if (file_bytes < 0) refuse("cannot be read out of order; give a regular file, not a pipe");
  if (file_bytes < length_bytes) refuse("not a safetensors file: it has only {} bytes", file_bytes);
  std::uint64_t claimed = 0;
  read_exactly(file.seekg(0), &claimed, length_bytes);
  if (std::cmp_greater(claimed, file_bytes - length_bytes)) {
    refuse("not a safetensors file, or cut short: it has {} bytes and claims a header of {}", file_bytes, claimed);
  }
  if (claimed > max_header_bytes)
    refuse("the header has {} bytes, more than the limit of {}", claimed, max_header_bytes);
  std::string text(claimed, ' ');
  read_exactly(file, text.data(), std::ssize(text));

  const nlohmann::json header = within("header", [&] { return parse_json(text, 3); });
  if (!header.is_object()) refuse("the header is {}, not an object", excerpt(header));
  const std::int64_t data_start = length_bytes + std::ssize(text);
  Header result;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") {
      result.metadata = read_metadata(item.value());
      continue;
    }
    result.tensors[item.key()] =
        within(item.key(), [&] { return read_entry(item.value(), data_start, file_bytes - data_start); });
  }
  refuse_overlaps(result.tensors);
  return result;
}

std::optional<DataType> natural_type(const StoredTensor& stored) {
  const StoredType* type = find_stored_type(stored.dtype);
  return type != nullptr ? std::optional(type->natural) : std::nullopt;
}

std::string_view stored_name(DataType type) {
  return type == DataType::u8 ? "U8" : std::ranges::find(stored_types, type, &StoredType::natural)->name;
}

std::vector<std::byte> read_elements(std::istream& file, const StoredTensor& stored, DataType type) {
  const auto sources_of = [](DataType target) -> std::string_view {
    if (target == DataType::u8) return "U8, F8_E4M3 or F8_E8M0";
    return target == DataType::i32 ? "I32, I64, I8 or U8" : "F32, F16, BF16 or F64";
  };
  const StoredType* source = find_stored_type(stored.dtype);
  const bool spelled_alike = stored.dtype == stored_name(type);
  if (source == nullptr || (!spelled_alike && sources_of(source->natural) != sources_of(type))) {
    refuse("is {}, but must be {}", stored.dtype, sources_of(type));
  }
  const std::int64_t count = stored.bytes / source->bytes;
  std::vector<std::byte> elements(count * size_of(type));
  file.seekg(stored.position);
  if (spelled_alike || type == DataType::u8) {
    read_exactly(file, elements.data(), stored.bytes);
    return elements;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    std::uint64_t bits = 0;
    read_exactly(file, &bits, source->bytes);
    const double value = decode_stored(*source, bits, i);
    const std::uint32_t converted = encode(type, value);
    if (std::isfinite(value) && std::isinf(decode(type, converted))) {
      refuse("element {} is {}, which would be infinite in {}", i, value, to_string(type));
    }
    std::memcpy(&elements[i * size_of(type)], &converted, size_of(type));
  }
  return elements;
}

}  // namespace gatefold::checkpoint
