#include "support/operands.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace gatefold::test {
namespace {

constexpr std::int64_t alignment = 8;  // Elements: 16 bytes of the narrowest type.
constexpr std::int64_t outer_guard = 256;

std::int64_t place(std::int64_t position, Placement placement) {
  return placement == Placement::odd ? (position + 1) | 1 : (position / alignment + 1) * alignment;
}

View lay_out(DataType type, Shape shape, Placement placement, bool transposed, std::int64_t first_free) {
  const int last = static_cast<int>(shape.size()) - 1;
  if (transposed) std::swap(shape[last - 1], shape[last]);
  View layout = reference::dense_layout(type, shape);
  layout.offset = place(first_free, placement);
  for (int axis = last - 1; axis >= 0 && placement != Placement::dense; --axis) {
    layout.strides[axis] = place(layout.sizes[axis + 1] * layout.strides[axis + 1], placement);
  }
  return transposed ? layout.transposed(last - 1, last) : layout;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Placement placement) {
  return out << std::array{"dense", "aligned", "odd"}[static_cast<int>(placement)];
}

std::vector<Placement> load_paths(Placement usual) {
  return full_run() ? std::vector{Placement::aligned, Placement::odd} : std::vector{usual};
}

void poison(std::span<std::byte> bytes) {
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = i % 2 == 0 ? std::byte{0xD5} : std::byte{0x7F};
}

std::vector<Tensor> poisoned_list(DataType type, const std::vector<Shape>& shapes, Placement placement,
                                  bool transposed) {
  std::vector<View> layouts;
  std::int64_t end = outer_guard;
  for (const Shape& shape : shapes) {
    layouts.push_back(lay_out(type, shape, placement, transposed, end));
    end = std::max(end, reference::extent(layouts.back()));
  }
  const Tensor memory(type, {end + outer_guard});
  poison(memory.bytes());
  std::vector<Tensor> tensors;
  for (const View& layout : layouts) tensors.push_back(memory.with_layout(layout));
  return tensors;
}

Tensor poisoned(DataType type, const Shape& shape, Placement placement, bool transposed) {
  return poisoned_list(type, {shape}, placement, transposed).front();
}

Tensor index_tensor(const std::vector<double>& values, Placement placement) {
  Tensor tensor = poisoned(i32, {std::ssize(values)}, placement);
  tensor.assign(values);
  return tensor;
}

reference::StoredMatrix stored_matrix(const reference::Storage& storage, const Shape& shape, Placement placement,
                                      std::uint64_t seed) {
  reference::StoredMatrix matrix = reference::random_matrix(storage, shape, seed);
  for (Tensor* part : {&matrix.values, &matrix.scales, &matrix.zeros}) {
    if (!part->present()) continue;
    const Tensor placed = poisoned(part->type(), part->shape(), placement);
    placed.assign_bits(part->bits());
    *part = placed;
  }
  return matrix;
}

std::string describe_storage(const reference::Storage& storage) {
  const std::string_view name = to_string(storage.format);
  if (storage.format == WeightFormat::mxfp4) return text(name, storage.scales_apart ? " with scales" : " of GGUF");
  if (storage.format != WeightFormat::int4) return text(name, ' ', to_string(storage.type));
  return text(name, ' ', to_string(storage.type), " in groups of ", storage.group, storage.zeros ? " with zeros" : "");
}

Tensor element(Tensor tensor, const Shape& position) {
  for (int axis = 0; axis < tensor.rank(); ++axis) tensor = tensor.sliced(axis, position.at(axis), 1);
  return tensor;
}

std::int64_t Random::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
}

float Random::factor() {
  const float magnitude = static_cast<float>(between(500, 1500)) / 1000;
  return one_in(2) ? magnitude : -magnitude;
}

std::vector<double> Random::distinct(std::int64_t count, std::int64_t limit) {
  std::vector<double> numbers(limit);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (std::int64_t i = 0; i < count; ++i) std::swap(numbers[i], numbers[between(i, limit - 1)]);
  numbers.resize(count);
  return numbers;
}

Tensor Random::fill(const Tensor& tensor, double bound) {
  std::vector<double> values(tensor.elements());
  for (double& value : values) value = bound * (static_cast<double>(engine_() >> 11) * 0x1p-52 - 1);
  tensor.assign(values);
  return tensor;
}

std::array<std::int64_t, 5> sizes_around(std::int64_t tile) {
  return {1, std::max<std::int64_t>(tile - 1, 1), tile, tile + 1, 2 * tile + 1};
}

}  // namespace gatefold::test
