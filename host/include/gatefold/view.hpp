// Typed, strided windows on OpenCL buffers.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "gatefold/export.h"
#include "gatefold/opencl.h"

namespace gatefold {

enum class DataType { f32, f16, bf16, i32, u8 };

/// Bytes in one element.
constexpr int size_of(DataType type) {
  return type == DataType::u8 ? 1 : type == DataType::f16 || type == DataType::bf16 ? 2 : 4;
}

GATEFOLD_EXPORT std::string_view to_string(DataType type);

/// A borrowed `cl_mem`. Converts from a `cl::Buffer` or a `gatefold::Buffer` too.
struct Memory {
  cl_mem handle = nullptr;

  Memory() = default;
  Memory(cl_mem memory) : handle(memory) {}
  template <class Owner>
  requires requires(const Owner& owner) {
    { owner.get() } -> std::convertible_to<cl_mem>;
  }
  Memory(const Owner& owner) : handle(owner.get()) {}
};

/// Element `(i, j, k)` lies `offset + i * strides[0] + j * strides[1] + k * strides[2]` elements into the buffer.
///
/// A view borrows its buffer, which need only outlive the call: OpenCL keeps it for the work that was enqueued.
/// Strides are not negative. A view of no elements needs no buffer. A default view is an absent argument.
struct GATEFOLD_EXPORT View {
  static constexpr int max_rank = 3;

  cl_mem buffer = nullptr;
  DataType type = DataType::f32;
  int rank = 0;
  std::int64_t offset = 0;
  std::array<std::int64_t, max_rank> sizes{};
  std::array<std::int64_t, max_rank> strides{};

  View() = default;
  /// A dense row-major view of one to three axes that starts `first` elements into the buffer.
  View(Memory memory, DataType element_type, std::initializer_list<std::int64_t> shape, std::int64_t first = 0);

  [[nodiscard]] bool present() const { return rank > 0; }
  [[nodiscard]] std::int64_t elements() const;

  /// The same elements with two axes exchanged, such as batch-major data seen as time-major.
  [[nodiscard]] View transposed(int axis, int other_axis) const;
  /// `count` positions of one axis, from `first` on.
  [[nodiscard]] View sliced(int axis, std::int64_t first, std::int64_t count) const;
  /// One position of the first axis, which is dropped.
  [[nodiscard]] View at(std::int64_t index) const;
  /// The same elements behind a new first axis of size one. An absent view stays absent.
  [[nodiscard]] View with_leading_axis() const;
};

}  // namespace gatefold
