#include "gatefold/view.hpp"

#include <algorithm>

#include "refuse.hpp"

namespace gatefold {
namespace {

void require_axis(const View& view, int axis) {
  if (view.rank > View::max_rank) detail::refuse("view: it has {} axes, more than {}", view.rank, View::max_rank);
  if (axis < 0 || axis >= view.rank) detail::refuse("view: axis is {}, outside a rank of {}", axis, view.rank);
}

// Absurd sizes wrap here, and are refused when an operation checks the view against its buffer.
std::int64_t wrapping_product(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

}  // namespace

std::string_view to_string(DataType type) {
  constexpr std::array<std::string_view, 5> names{"f32", "f16", "bf16", "i32", "u8"};
  const auto index = static_cast<std::size_t>(type);
  return index < names.size() ? names[index] : "an unknown type";
}

View::View(Memory memory, DataType element_type, std::initializer_list<std::int64_t> shape, std::int64_t first)
    : buffer(memory.handle), type(element_type), rank(static_cast<int>(shape.size())), offset(first) {
  if (rank < 1 || rank > max_rank) detail::refuse("view: the shape has {} axes, not 1 to {}", rank, max_rank);
  std::copy(shape.begin(), shape.end(), sizes.begin());
  std::int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride = wrapping_product(stride, sizes[axis]);
  }
}

std::int64_t View::elements() const {
  std::int64_t count = present() ? 1 : 0;
  for (int axis = 0; axis < std::min(rank, max_rank); ++axis) count = wrapping_product(count, sizes[axis]);
  return count;
}

View View::transposed(int axis, int other_axis) const {
  require_axis(*this, axis);
  require_axis(*this, other_axis);
  View result = *this;
  std::swap(result.sizes[axis], result.sizes[other_axis]);
  std::swap(result.strides[axis], result.strides[other_axis]);
  return result;
}

View View::sliced(int axis, std::int64_t first, std::int64_t count) const {
  require_axis(*this, axis);
  if (first < 0 || count < 0 || first > sizes[axis] || count > sizes[axis] - first) {
    detail::refuse("view: {} positions from {} on lie outside axis {}, of size {}", count, first, axis, sizes[axis]);
  }
  View result = *this;
  // An offset that wrapped could land inside the buffer, and this one cannot.
  std::int64_t step = 0;
  if (__builtin_mul_overflow(first, strides[axis], &step) || __builtin_add_overflow(offset, step, &result.offset)) {
    result.offset = INT64_MAX;
  }
  result.sizes[axis] = count;
  return result;
}

View View::at(std::int64_t index) const {
  if (rank < 2) detail::refuse("view: at() needs at least 2 axes, not {}", rank);
  View result = sliced(0, index, 1);
  result.sizes = {sizes[1], sizes[2], 0};
  result.strides = {strides[1], strides[2], 0};
  --result.rank;
  return result;
}

View View::with_leading_axis() const {
  if (!present()) return *this;
  if (rank >= max_rank) detail::refuse("view: it has {} axes, and no room for another", rank);
  View result = *this;
  result.sizes = {1, sizes[0], sizes[1]};
  result.strides = {wrapping_product(sizes[0], strides[0]), strides[0], strides[1]};
  ++result.rank;
  return result;
}

}  // namespace gatefold
