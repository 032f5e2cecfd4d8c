// Host arrays in their storage type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gatefold/view.hpp"

namespace gatefold::reference {

using Shape = std::vector<std::int64_t>;

/// A dense row-major view without a buffer.
View dense_layout(DataType type, const Shape& shape);
/// Elements from the start of a view's buffer to the end of the view.
std::int64_t extent(const View& layout);

/// A `View` on host memory. Copies and windows share the memory. A default tensor is an absent argument.
///
/// Memory that is shorter than the layout repeats, so a huge operand costs the host only one block.
class Tensor {
 public:
  Tensor() = default;
  /// Dense zeros.
  Tensor(DataType type, const Shape& shape);
  /// Dense, with `values` rounded to the type.
  Tensor(DataType type, const Shape& shape, const std::vector<double>& values);
  /// Any offset and strides, over `stored_elements` zeros. The layout's buffer is ignored.
  Tensor(const View& layout, std::int64_t stored_elements);

  [[nodiscard]] bool present() const { return layout_.present(); }
  [[nodiscard]] DataType type() const { return layout_.type; }
  [[nodiscard]] int rank() const { return layout_.rank; }
  [[nodiscard]] std::int64_t size(int axis) const { return layout_.sizes.at(axis); }
  [[nodiscard]] Shape shape() const { return {layout_.sizes.begin(), layout_.sizes.begin() + rank()}; }
  [[nodiscard]] std::int64_t elements() const { return layout_.elements(); }
  /// All of the memory, whatever part of it the tensor shows.
  [[nodiscard]] std::span<std::byte> bytes() const { return memory_ ? *memory_ : std::span<std::byte>{}; }
  /// This layout on a device buffer.
  [[nodiscard]] View view(Memory buffer = {}) const;

  /// The same memory under another layout.
  [[nodiscard]] Tensor with_layout(const View& layout) const;
  [[nodiscard]] Tensor transposed(int axis, int other_axis) const;
  [[nodiscard]] Tensor sliced(int axis, std::int64_t first, std::int64_t count) const;
  [[nodiscard]] Tensor at(std::int64_t index) const;
  /// The same layout on a copy of the memory.
  [[nodiscard]] Tensor clone() const;
  /// The same elements, so placed that an upload takes little besides them. The memory may be a copy.
  [[nodiscard]] Tensor trimmed() const;

  [[nodiscard]] double get(std::int64_t i, std::int64_t j = 0, std::int64_t k = 0) const;
  /// Every element, in row-major order.
  [[nodiscard]] std::vector<double> values() const;
  /// The same, as `encode` gives them.
  [[nodiscard]] std::vector<std::uint32_t> bits() const;

  /// These change the shared memory.
  void assign(const std::vector<double>& values) const;
  void assign_bits(const std::vector<std::uint32_t>& bits) const;
  void fill(double value) const;
  /// Fills all of the memory, uniformly in [low, high]. A seed gives the same numbers on every platform.
  void fill_random(std::uint64_t seed, double low = -1, double high = 1) const;

 private:
  [[nodiscard]] std::int64_t stored_elements() const { return std::ssize(bytes()) / size_of(type()); }
  [[nodiscard]] std::uint32_t load(std::int64_t position) const;
  void store(std::int64_t position, std::uint32_t bits) const;
  template <class Visit>
  void for_each_position(Visit visit) const;

  View layout_;
  std::shared_ptr<std::vector<std::byte>> memory_;
};

}  // namespace gatefold::reference
