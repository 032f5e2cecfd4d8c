#include "reference/stored_matrix.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "reference/formats.hpp"

namespace gatefold::reference {
namespace {

using Bytes = const std::uint8_t*;

constexpr std::int64_t fp8_tile = 128;  ///< Rows and columns that share a scale.

double half_at(Bytes bytes) { return decode(DataType::f16, bytes[0] | bytes[1] << 8); }
int signed_byte(std::uint8_t byte) { return byte < 128 ? byte : byte - 256; }
int nibble(std::uint8_t byte, std::int64_t which) { return which == 0 ? byte & 15 : byte >> 4; }

double fp4(int code) {
  constexpr std::array<double, 8> magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};
  return code < 8 ? magnitudes[code] : -magnitudes[code - 8];
}

double e4m3(int code) {
  if (code >= 128) return -e4m3(code - 128);
  if (code == 127) return std::numeric_limits<double>::quiet_NaN();
  return code < 8 ? code * 0x1p-9 : (8 + code % 8) * 0x1p-10 * (1 << code / 8);
}

/// q4_k and q5_k.
void decode_with_minimums(Bytes block, bool fifth_bit, double* out) {
  const Bytes s = block + 4;
  const Bytes hi = block + 16;
  const Bytes q = block + (fifth_bit ? 48 : 16);
  for (int j = 0; j < 8; ++j) {
    const double scale = half_at(block) * (j < 4 ? s[j] & 63 : (s[j + 4] & 15) + 16 * (s[j - 4] >> 6));
    const double minimum = half_at(block + 2) * (j < 4 ? s[j + 4] & 63 : (s[j + 4] >> 4) + 16 * (s[j] >> 6));
    for (int l = 0; l < 32; ++l) {
      const int v = nibble(q[32 * (j / 2) + l], j % 2) + (fifth_bit ? 16 * (hi[l] >> j & 1) : 0);
      out[32 * j + l] = scale * v - minimum;
    }
  }
}

void decode_q6_k(Bytes block, double* out) {
  const Bytes hi = block + 128;
  const Bytes scales = block + 192;
  const double d = half_at(block + 208);
  for (int i = 0; i < 256; ++i) {
    const int n = i / 128, g = i % 128 / 32, l = i % 32;
    const int v = nibble(block[64 * n + 32 * (g % 2) + l], g / 2) + 16 * (hi[32 * n + l] >> 2 * g & 3);
    out[i] = d * signed_byte(scales[i / 16]) * (v - 32);
  }
}

void decode_gguf_block(WeightFormat format, Bytes block, double* out) {
  if (format == WeightFormat::q6_k) return decode_q6_k(block, out);
  if (format == WeightFormat::q4_k || format == WeightFormat::q5_k) {
    return decode_with_minimums(block, format == WeightFormat::q5_k, out);
  }
  const double d = format == WeightFormat::mxfp4 ? std::ldexp(1, block[0] - 127) : half_at(block);
  for (int i = 0; i < 32; ++i) {
    if (format == WeightFormat::q8_0) out[i] = d * signed_byte(block[2 + i]);
    if (format == WeightFormat::q4_0) out[i] = d * (nibble(block[2 + i % 16], i / 16) - 8);
    if (format == WeightFormat::mxfp4) out[i] = d * fp4(nibble(block[1 + i % 16], i / 16));
  }
}

/// As they lie in a file, which is little-endian.
std::vector<std::uint8_t> bytes_of(const Tensor& line) {
  std::vector<std::uint8_t> bytes(line.elements() * size_of(line.type()));
  auto next = bytes.begin();
  for (const std::uint32_t word : line.bits()) {
    for (int i = 0; i < size_of(line.type()); ++i) *next++ = static_cast<std::uint8_t>(word >> 8 * i);
  }
  return bytes;
}

/// The root mean square of a weight whose codes are random and whose floating scale is 1.
double spread_of_codes(WeightFormat format) {
  switch (format) {
    case WeightFormat::q8_0:
      return 74;
    case WeightFormat::q4_k:
      return 258;
    case WeightFormat::q5_k:
      return 527;
    case WeightFormat::q6_k:
      return 1370;
    case WeightFormat::mxfp4:
      return 2.9;
    case WeightFormat::fp8:
      return 100;
    default:
      return 4.6;
  }
}

/// Dense, with memory for a prime number of `unit`s at most, so that no mistaken stride lands on equal values.
Tensor repeating(DataType type, const Shape& shape, std::int64_t unit = 1) {
  const View layout = dense_layout(type, shape);
  return {layout, std::min(layout.elements(), unit * (unit == 1 ? 65521 : 2039))};
}

/// Replaces the floating fields of GGUF's blocks, which random bytes would make huge or NaN.
void draw_block_scales(const StoredMatrix& matrix, double scale, std::mt19937_64& engine) {
  const std::span<std::byte> bytes = matrix.values.bytes();
  const auto put_half = [&](std::size_t position, double value) {
    const std::uint32_t bits = encode(DataType::f16, value);
    bytes[position] = static_cast<std::byte>(bits & 255);
    bytes[position + 1] = static_cast<std::byte>(bits >> 8);
  };
  const WeightFormat format = matrix.format;
  for (std::size_t block = 0; block < bytes.size(); block += block_of(format, false).bytes) {
    const double d = scale * static_cast<double>(500 + engine() % 1000) / 1000;
    if (format == WeightFormat::mxfp4) {
      bytes[block] = static_cast<std::byte>(127 + std::lround(std::log2(d)));
    } else if (format == WeightFormat::q4_k || format == WeightFormat::q5_k) {
      put_half(block, d);
      put_half(block + 2, d * (format == WeightFormat::q4_k ? 7.5 : 15.5));
    } else {
      put_half(block + (format == WeightFormat::q6_k ? 208 : 0), engine() % 2 == 0 ? d : -d);
    }
  }
}

}  // namespace

Block block_of(WeightFormat format, bool has_scales) {
  switch (format) {
    case WeightFormat::q8_0:
      return {32, 34};
    case WeightFormat::q4_0:
      return {32, 18};
    case WeightFormat::q4_k:
      return {256, 144};
    case WeightFormat::q5_k:
      return {256, 176};
    case WeightFormat::q6_k:
      return {256, 210};
    case WeightFormat::mxfp4:
      return {32, has_scales ? 16 : 17};
    case WeightFormat::int4:
      return {8, 4};
    default:
      return {1, 1};
  }
}

std::int64_t StoredMatrix::depth() const {
  if (format == WeightFormat::dense) return values.size(2);
  const Block block = block_of(format, scales.present());
  return values.size(2) * size_of(values.type()) / block.bytes * block.weights;
}

std::int64_t StoredMatrix::bytes() const {
  std::int64_t total = 0;
  for (const Tensor* part : {&values, &scales, &zeros}) {
    if (part->present()) total += part->elements() * size_of(part->type());
  }
  return total;
}

StoredMatrix StoredMatrix::sliced(std::int64_t first, std::int64_t count) const {
  const auto cut = [&](const Tensor& part) { return part.present() ? part.sliced(0, first, count) : part; };
  return {format, cut(values), cut(scales), cut(zeros)};
}

gatefold::StoredMatrix StoredMatrix::on_device(const Uploader& upload) const {
  return {format, upload(values), upload(scales), upload(zeros)};
}

std::vector<double> StoredMatrix::row(std::int64_t group, std::int64_t n) const {
  const auto line = [&](const Tensor& part, std::int64_t index) { return part.at(group).at(index); };
  if (format == WeightFormat::dense) return line(values, n).values();
  const std::vector<std::uint8_t> codes = bytes_of(line(values, n));
  std::vector<double> weights(depth());
  if (!scales.present()) {
    const Block block = block_of(format, false);
    for (std::int64_t i = 0; i < depth() / block.weights; ++i) {
      decode_gguf_block(format, &codes[i * block.bytes], &weights[i * block.weights]);
    }
    return weights;
  }
  const std::vector<double> factors = line(scales, format == WeightFormat::fp8 ? n / fp8_tile : n).values();
  const std::int64_t count = std::ssize(weights);
  for (std::int64_t i = 0; i < std::ssize(factors); ++i) {
    const std::int64_t width = format == WeightFormat::fp8 ? fp8_tile : count / std::ssize(factors);
    const double scale = format == WeightFormat::mxfp4 ? std::exp2(factors[i] - 127) : factors[i];
    const double zero = zeros.present() ? zeros.get(group, n, i) : 8;
    for (std::int64_t k = i * width; k < std::min((i + 1) * width, count); ++k) {
      if (format == WeightFormat::fp8) weights[k] = scale * e4m3(codes[k]);
      if (format == WeightFormat::mxfp4) weights[k] = scale * fp4(nibble(codes[k / 2], k % 2));
      if (format == WeightFormat::int4) weights[k] = scale * (nibble(codes[k / 2], k % 2) - zero);
    }
  }
  return weights;
}

Tensor StoredMatrix::decoded(std::int64_t first, std::int64_t count) const {
  const Tensor weights(DataType::f32, {groups(), count, depth()});
  for (std::int64_t group = 0; group < groups(); ++group) {
    for (std::int64_t n = 0; n < count; ++n) weights.at(group).at(n).assign(row(group, first + n));
  }
  return weights.transposed(1, 2);
}

std::int64_t Storage::depth_step() const {
  if (format == WeightFormat::fp8) return 32;
  return format == WeightFormat::int4 ? group : block_of(format, scales_apart).weights;
}

StoredMatrix random_matrix(const Storage& storage, const Shape& shape, std::uint64_t seed) {
  const std::int64_t groups = shape[0], rows = shape[1], depth = shape[2];
  const WeightFormat format = storage.format;
  std::mt19937_64 engine(seed);
  const auto uniform = [&](DataType type, const Shape& sizes, double low, double high) {
    const Tensor tensor = repeating(type, sizes);
    tensor.fill_random(engine(), low, high);
    return tensor;
  };
  const double spread = 1 / std::sqrt(std::max(static_cast<double>(depth), 1.0));
  if (format == WeightFormat::dense) {
    return {format, uniform(storage.type, shape, -std::sqrt(3) * spread, std::sqrt(3) * spread)};
  }

  const Block block = block_of(format, storage.scales_apart);
  StoredMatrix matrix{format};
  matrix.values = format == WeightFormat::int4
                      ? repeating(DataType::i32, {groups, rows, depth / block.weights})
                      : repeating(DataType::u8, {groups, rows, depth / block.weights * block.bytes}, block.bytes);
  for (std::byte& byte : matrix.values.bytes()) {
    byte = static_cast<std::byte>(engine());
    if (format == WeightFormat::fp8 && std::isnan(e4m3(std::to_integer<int>(byte)))) byte = {};
  }
  const double scale = spread / spread_of_codes(format);
  if (format == WeightFormat::fp8) {
    const Shape tiles{groups, (rows + fp8_tile - 1) / fp8_tile, (depth + fp8_tile - 1) / fp8_tile};
    matrix.scales = uniform(storage.type, tiles, 0.5 * scale, 1.5 * scale);
  } else if (format == WeightFormat::int4) {
    matrix.scales = uniform(storage.type, {groups, rows, depth / storage.group}, -1.5 * scale, 1.5 * scale);
    if (storage.zeros) matrix.zeros = uniform(DataType::u8, matrix.scales.shape(), 0, 15);
  } else if (format == WeightFormat::mxfp4 && storage.scales_apart) {
    const double exponent = 127 + std::log2(scale);
    matrix.scales = uniform(DataType::u8, {groups, rows, depth / block.weights}, exponent - 1, exponent + 1);
  } else {
    draw_block_scales(matrix, scale, engine);
  }
  return matrix;
}

}  // namespace gatefold::reference
