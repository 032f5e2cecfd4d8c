// For the tests that the C API gives the C++ API's bits, with every argument in use.
#pragma once

#include <array>
#include <memory>
#include <random>
#include <vector>

#include "catch.hpp"
#include "gatefold/gatefold.h"
#include "gatefold/gatefold.hpp"

namespace gatefold::test {

inline constexpr float two = 2, three = 3;

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

inline void require_success(gatefold_status status) {
  INFO(gatefold_last_error());
  REQUIRE(status == GATEFOLD_SUCCESS);
}

inline void require_refusal(gatefold_status status, const std::string& message) {
  REQUIRE(status == GATEFOLD_INVALID_ARGUMENT);
  REQUIRE_THAT(gatefold_last_error(), ContainsSubstring(message));
}

/// One window on a buffer, as each API sees it.
struct Array {
  Buffer buffer;
  View view;
  gatefold_view c;
};

/// Both APIs on one queue.
class Fixture {
 protected:
  Fixture() {
    gatefold_context* adopted = nullptr;
    require_success(gatefold_context_adopt(context.get(), context.device().id, &adopted));
    c_context.reset(adopted);
    gatefold_stream* on_queue = nullptr;
    require_success(gatefold_stream_adopt(adopted, stream.get(), &on_queue));
    c_stream.reset(on_queue);
  }

  /// Dense, and one element into its buffer.
  Array floats(std::initializer_list<std::int64_t> shape) {
    View view({}, DataType::f32, shape, 1);
    std::vector<float> values(view.elements() + 1);
    for (float& value : values) value = std::uniform_real_distribution(-1.0F, 1.0F)(engine_);
    const Buffer buffer(context, std::as_bytes(std::span(values)));
    view.buffer = buffer.get();
    const auto [first, second, third] = view.sizes;
    gatefold_view c = view.rank == 1   ? gatefold_view_1d(buffer.get(), GATEFOLD_F32, first)
                      : view.rank == 2 ? gatefold_view_2d(buffer.get(), GATEFOLD_F32, first, second)
                                       : gatefold_view_3d(buffer.get(), GATEFOLD_F32, first, second, third);
    c.offset = 1;
    return {buffer, view, c};
  }

  Array integers(const std::vector<std::int32_t>& values) {
    const Buffer buffer(context, std::as_bytes(std::span(values)));
    return {buffer, View(buffer, DataType::i32, {std::ssize(values)}),
            gatefold_view_1d(buffer.get(), GATEFOLD_I32, std::ssize(values))};
  }

  /// Random codes of int4, in groups of 32 with zeros. The fixture keeps the buffers.
  std::pair<gatefold_stored_matrix, StoredMatrix> int4(std::int64_t groups, std::int64_t rows, std::int64_t depth) {
    const auto as = [](DataType type, Array array) {
      array.view.type = type;
      array.c.type = type == DataType::u8 ? GATEFOLD_U8 : GATEFOLD_I32;
      return array;
    };
    const Array values = as(DataType::i32, floats({groups, rows, depth / 8}));
    const Array scales = floats({groups, rows, depth / 32});
    const Array zeros = as(DataType::u8, floats({groups, rows, depth / 32}));
    stream.write(zeros.buffer, std::vector(zeros.view.offset + zeros.view.elements(), std::byte{5}));
    kept_.insert(kept_.end(), {values.buffer, scales.buffer, zeros.buffer});
    return {{GATEFOLD_FORMAT_INT4, values.c, scales.c, zeros.c},
            {WeightFormat::int4, values.view, scales.view, zeros.view}};
  }

  /// [rows, values.size() / rows]
  Array integers(std::int64_t rows, const std::vector<std::int32_t>& values) {
    const Buffer buffer = integers(values).buffer;
    const std::int64_t columns = std::ssize(values) / rows;
    return {buffer, View(buffer, DataType::i32, {rows, columns}),
            gatefold_view_2d(buffer.get(), GATEFOLD_I32, rows, columns)};
  }

  /// Runs each from the same contents of the outputs, which both must change in the same way.
  template <class InC, class InCpp>
  void require_same(const std::vector<Array>& outputs, const InC& in_c, const InCpp& in_cpp) {
    const auto before = contents(outputs);
    require_success(in_c());
    const auto after = contents(outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      REQUIRE(after[i] != before[i]);
      stream.write(outputs[i].buffer, std::as_bytes(std::span(before[i])));
    }
    in_cpp();
    REQUIRE(contents(outputs) == after);
  }

  [[nodiscard]] gatefold_context_info c_info() const {
    gatefold_context_info info{};
    require_success(gatefold_context_describe(c_context.get(), &info));
    return info;
  }

  Context context;
  Stream stream{context};
  Owned<gatefold_context> c_context{nullptr, gatefold_context_destroy};
  Owned<gatefold_stream> c_stream{nullptr, gatefold_stream_destroy};

 private:
  std::vector<std::vector<std::uint32_t>> contents(const std::vector<Array>& arrays) {
    std::vector<std::vector<std::uint32_t>> all;
    for (const Array& array : arrays) {
      all.emplace_back(array.view.offset + array.view.elements());
      stream.read(array.buffer, std::as_writable_bytes(std::span(all.back())));
    }
    return all;
  }

  std::mt19937 engine_{1};
  std::vector<Buffer> kept_;
};

}  // namespace gatefold::test
