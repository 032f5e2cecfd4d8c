#include "reference/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>

#include "reference/formats.hpp"

namespace gatefold::reference {

View dense_layout(DataType type, const Shape& shape) {
  View layout;
  layout.type = type;
  layout.rank = static_cast<int>(shape.size());
  std::int64_t stride = 1;
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    layout.sizes.at(axis) = shape[axis];
    layout.strides.at(axis) = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return layout;
}

std::int64_t extent(const View& layout) {
  if (!layout.present() || layout.elements() == 0) return 0;
  std::int64_t last = layout.offset;
  for (int axis = 0; axis < layout.rank; ++axis) last += (layout.sizes[axis] - 1) * layout.strides[axis];
  return last + 1;
}

Tensor::Tensor(DataType type, const Shape& shape)
    : Tensor(dense_layout(type, shape), extent(dense_layout(type, shape))) {}

Tensor::Tensor(DataType type, const Shape& shape, const std::vector<double>& values) : Tensor(type, shape) {
  assign(values);
}

Tensor::Tensor(const View& layout, std::int64_t stored_elements)
    : layout_(layout), memory_(std::make_shared<std::vector<std::byte>>(stored_elements * size_of(layout.type))) {}

View Tensor::view(Memory buffer) const {
  View result = layout_;
  result.buffer = buffer.handle;
  return result;
}

Tensor Tensor::with_layout(const View& layout) const {
  Tensor window = *this;
  window.layout_ = layout;
  return window;
}

Tensor Tensor::transposed(int axis, int other_axis) const { return with_layout(layout_.transposed(axis, other_axis)); }

Tensor Tensor::sliced(int axis, std::int64_t first, std::int64_t count) const {
  return with_layout(layout_.sliced(axis, first, count));
}

Tensor Tensor::at(std::int64_t index) const { return with_layout(layout_.at(index)); }

Tensor Tensor::clone() const {
  Tensor copy = *this;
  if (memory_) copy.memory_ = std::make_shared<std::vector<std::byte>>(*memory_);
  return copy;
}

Tensor Tensor::trimmed() const {
  const std::int64_t end = extent(layout_);
  if (end == 0) return {layout_, 0};
  View layout = layout_;
  if (end > stored_elements()) {
    layout.offset %= stored_elements();
    return with_layout(layout);
  }
  layout.offset = 0;
  const Tensor copy(layout, end - layout_.offset);
  std::copy_n(memory_->begin() + layout_.offset * size_of(type()), copy.bytes().size(), copy.bytes().begin());
  return copy;
}

std::uint32_t Tensor::load(std::int64_t position) const {
  std::uint16_t narrow = 0;
  std::uint32_t wide = 0;
  if (type() == DataType::u8) return std::to_integer<std::uint32_t>((*memory_)[position]);
  if (size_of(type()) == 2) {
    std::memcpy(&narrow, memory_->data() + position * 2, 2);
    return narrow;
  }
  std::memcpy(&wide, memory_->data() + position * 4, 4);
  return wide;
}

void Tensor::store(std::int64_t position, std::uint32_t bits) const {
  const auto narrow = static_cast<std::uint16_t>(bits);
  if (type() == DataType::u8) {
    (*memory_)[position] = static_cast<std::byte>(bits);
  } else if (size_of(type()) == 2) {
    std::memcpy(memory_->data() + position * 2, &narrow, 2);
  } else {
    std::memcpy(memory_->data() + position * 4, &bits, 4);
  }
}

template <class Visit>
void Tensor::for_each_position(Visit visit) const {
  if (extent(layout_) == 0) return;
  View cube = layout_;
  while (cube.rank < View::max_rank) cube = cube.with_leading_axis();
  const std::int64_t period = stored_elements();
  const std::int64_t step = cube.strides[2] % period;
  for (std::int64_t i = 0; i < cube.sizes[0]; ++i) {
    for (std::int64_t j = 0; j < cube.sizes[1]; ++j) {
      std::int64_t position = (cube.offset + i * cube.strides[0] + j * cube.strides[1]) % period;
      for (std::int64_t k = 0; k < cube.sizes[2]; ++k) {
        visit(position);
        position += step;
        if (position >= period) position -= period;
      }
    }
  }
}

double Tensor::get(std::int64_t i, std::int64_t j, std::int64_t k) const {
  const auto& strides = layout_.strides;
  return decode(type(), load((layout_.offset + i * strides[0] + j * strides[1] + k * strides[2]) % stored_elements()));
}

std::vector<double> Tensor::values() const {
  std::vector<double> result;
  result.reserve(elements());
  for_each_position([&](std::int64_t position) { result.push_back(decode(type(), load(position))); });
  return result;
}

std::vector<std::uint32_t> Tensor::bits() const {
  std::vector<std::uint32_t> result;
  result.reserve(elements());
  for_each_position([&](std::int64_t position) { result.push_back(load(position)); });
  return result;
}

void Tensor::assign(const std::vector<double>& values) const {
  std::vector<std::uint32_t> encoded(values.size());
  std::transform(values.begin(), values.end(), encoded.begin(), [&](double value) { return encode(type(), value); });
  assign_bits(encoded);
}

void Tensor::assign_bits(const std::vector<std::uint32_t>& bits) const {
  if (std::ssize(bits) != elements()) {
    throw std::length_error(std::to_string(bits.size()) + " values for a tensor of " + std::to_string(elements()));
  }
  auto next = bits.begin();
  for_each_position([&](std::int64_t position) { store(position, *next++); });
}

void Tensor::fill(double value) const {
  const std::uint32_t encoded = encode(type(), value);
  for_each_position([&](std::int64_t position) { store(position, encoded); });
}

void Tensor::fill_random(std::uint64_t seed, double low, double high) const {
  std::mt19937_64 engine(seed);
  for (std::int64_t position = 0, end = stored_elements(); position < end; ++position) {
    const double unit = static_cast<double>(engine() >> 11) * 0x1p-53;
    store(position, encode(type(), low + (high - low) * unit));
  }
}

}  // namespace gatefold::reference
