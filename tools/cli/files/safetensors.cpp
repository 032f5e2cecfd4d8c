#include "files/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <tuple>

#include "files/file_io.hpp"
#include "files/json_input.hpp"
#include "reference/formats.hpp"
#include "refuse.hpp"

namespace gatefold::cli {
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

/// The exact forms come first, so that the writer finds them.
constexpr std::array<StoredType, 9> stored_types{{{"F32", 4, DataType::f32},
                                                  {"F16", 2, DataType::f16},
                                                  {"BF16", 2, DataType::bf16},
                                                  {"I32", 4, DataType::i32},
                                                  {"F64", 8, DataType::f32},
                                                  {"I64", 8, DataType::i32},
                                                  {"I8", 1, DataType::i32},
                                                  {"U8", 1, DataType::i32},
                                                  {"BOOL", 1, DataType::i32}}};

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
  if (type.bytes < 8) return reference::decode(type.natural, static_cast<std::uint32_t>(bits));
  if (type.natural == DataType::f32) return std::bit_cast<double>(bits);
  const auto value = std::bit_cast<std::int64_t>(bits);
  if (!std::in_range<std::int32_t>(value)) refuse("element {} is {}, which does not fit in 32 bits", index, value);
  return static_cast<double>(value);
}

}  // namespace

std::map<std::string, StoredTensor> read_header(std::istream& file) {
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
  std::map<std::string, StoredTensor> tensors;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    tensors[item.key()] =
        within(item.key(), [&] { return read_entry(item.value(), data_start, file_bytes - data_start); });
  }
  refuse_overlaps(tensors);
  return tensors;
}

std::optional<DataType> natural_type(const StoredTensor& stored) {
  const StoredType* type = find_stored_type(stored.dtype);
  return type != nullptr ? std::optional(type->natural) : std::nullopt;
}

Tensor read_elements(std::istream& file, const StoredTensor& stored, DataType type) {
  const StoredType* source = find_stored_type(stored.dtype);
  if (source == nullptr || (source->natural == DataType::i32) != (type == DataType::i32)) {
    refuse("is {}, but must be {}", stored.dtype,
           type == DataType::i32 ? "I32, I64, I8 or U8" : "F32, F16, BF16 or F64");
  }
  const std::int64_t count = stored.bytes / source->bytes;
  const Tensor tensor(type, {count});
  file.seekg(stored.position);
  if (source->natural == type && source->bytes == size_of(type)) {
    read_exactly(file, tensor.bytes().data(), stored.bytes);
    return tensor;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    std::uint64_t bits = 0;
    read_exactly(file, &bits, source->bytes);
    const double value = decode_stored(*source, bits, i);
    const std::uint32_t converted = reference::encode(type, value);
    if (std::isfinite(value) && std::isinf(reference::decode(type, converted))) {
      refuse("element {} is {}, which would be infinite in {}", i, value, to_string(type));
    }
    std::memcpy(&tensor.bytes()[i * size_of(type)], &converted, size_of(type));
  }
  return tensor;
}

void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  nlohmann::json header = nlohmann::json::object();
  std::vector<std::span<const std::byte>> pieces(2);
  std::size_t position = 0;
  for (const auto& [name, shape, elements] : tensors) {
    const std::size_t end = position + elements.bytes().size();
    header[name] = {{"dtype", std::ranges::find(stored_types, elements.type(), &StoredType::natural)->name},
                    {"shape", shape},
                    {"data_offsets", {position, end}}};
    pieces.push_back(elements.bytes());
    position = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // Readers that map the file expect aligned data.
  const std::uint64_t length = text.size();
  pieces[0] = std::as_bytes(std::span(&length, 1));
  pieces[1] = std::as_bytes(std::span(text));
  write_atomically(path, pieces);
}

}  // namespace gatefold::cli
