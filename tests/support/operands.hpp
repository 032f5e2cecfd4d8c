// Host tensors that lie among poison, and seeded data for them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <random>
#include <vector>

#include "reference/stored_matrix.hpp"
#include "support/environment.hpp"

namespace gatefold::test {

using reference::Shape;
using reference::Tensor;

inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();
/// Row indices that no tensor has.
inline const std::vector<double> bad_indices{-1, -0x1p31, 0x1p31 - 1, 0x1p30, 1e6};

/// How a tensor lies in its buffer. The fast load paths need rows that start on 16 bytes.
enum class Placement {
  dense,    ///< Starts on 16 bytes, with no gaps.
  aligned,  ///< Every row starts on 16 bytes, after a gap.
  odd,      ///< The offset and the row strides are odd.
};
inline constexpr std::array all_placements{Placement::dense, Placement::aligned, Placement::odd};
std::ostream& operator<<(std::ostream& out, Placement placement);

/// Aligned and odd in a full run, and otherwise only `usual`.
std::vector<Placement> load_paths(Placement usual);

/// Sets every 16 bits to a pattern that is NaN in each floating type and far out of range as an index.
void poison(std::span<std::byte> bytes);

/// Tensors in one memory, with guard regions around each. All of it is poison.
std::vector<Tensor> poisoned_list(DataType type, const std::vector<Shape>& shapes, Placement placement,
                                  bool transposed = false);
/// `transposed` stores the last two axes the other way round.
Tensor poisoned(DataType type, const Shape& shape, Placement placement, bool transposed = false);
/// One axis of i32, among poison.
Tensor index_tensor(const std::vector<double>& values, Placement placement = Placement::odd);

/// `reference::random_matrix`, with each of its tensors among poison.
reference::StoredMatrix stored_matrix(const reference::Storage& storage, const Shape& shape, Placement placement,
                                      std::uint64_t seed);
std::string describe_storage(const reference::Storage& storage);

/// A window on one element.
Tensor element(Tensor tensor, const Shape& position);

/// Draws that are the same on every platform.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t seed() { return engine_(); }
  /// Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  template <class Container>
  auto pick(const Container& choices) {
    return *(choices.begin() + between(0, std::ssize(choices) - 1));
  }
  template <class Value>
  Value pick(std::initializer_list<Value> choices) {
    return pick<std::initializer_list<Value>>(choices);
  }
  /// A multiplier of either sign, between 0.5 and 1.5 in magnitude.
  float factor();
  /// `count` different numbers below `limit`.
  std::vector<double> distinct(std::int64_t count, std::int64_t limit);
  /// Sets the tensor's own elements, within [-bound, bound], and returns it.
  Tensor fill(const Tensor& tensor, double bound = 1);

 private:
  std::mt19937_64 engine_;
};

/// 1, the sizes next to one tile, and one past two tiles. Always five, so that lists can be paired up.
std::array<std::int64_t, 5> sizes_around(std::int64_t tile);

}  // namespace gatefold::test
