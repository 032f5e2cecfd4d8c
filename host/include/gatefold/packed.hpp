// Weights that are packed once, from the bytes of a model's file, and stay that small on the device.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "gatefold/call.hpp"
#include "gatefold/context.hpp"

namespace gatefold {

namespace detail {
struct PackedState;
}

/// How a file stores a matrix of N rows and depth K. docs/quantised.md gives the shapes of each.
enum class WeightFormat { dense, q8_0, q4_0, q4_k, q5_k, q6_k, mxfp4, fp8, int4 };
inline constexpr std::array all_weight_formats{WeightFormat::dense, WeightFormat::q8_0, WeightFormat::q4_0,
                                               WeightFormat::q4_k,  WeightFormat::q5_k, WeightFormat::q6_k,
                                               WeightFormat::mxfp4, WeightFormat::fp8,  WeightFormat::int4};

GATEFOLD_EXPORT std::string_view to_string(WeightFormat format);

/// G matrices as a file holds them. The last axis of each view has unit stride.
struct StoredMatrix {
  WeightFormat format = WeightFormat::dense;
  /// dense: [G, N, K] of any floating type. int4: [G, N, K / 8] i32. All others: [G, N, bytes of a row] u8.
  View values{};
  /// mxfp4: [G, N, K / 32] u8 for gpt-oss's layout, and absent for GGUF's. fp8: [G, ceil(N / 128), ceil(K / 128)], and
  /// int4: [G, N, K / group], both of any floating type. Absent for all others.
  View scales{};
  View zeros{};  ///< int4: optional, u8 of the scales' shape. Absent means 8.
};

/// The B of a GEMM: G matrices of N columns and depth K. Packing loses nothing, and takes at most 1.15 times the stored
/// size, once N is rounded up to 8 and K to 256. Copies share the weights. Many threads may multiply by them at once.
class GATEFOLD_EXPORT PackedMatrix {
 public:
  /// Packs `stored`, whose buffers may then be released. With `groups` there is room for so many, of which `stored` has
  /// the first, and the others are zero. Other streams must wait for `call.done` before they use the weights.
  PackedMatrix(Stream& stream, const StoredMatrix& stored, std::optional<std::int64_t> groups = {},
               const Call& call = {});

  /// Packs more groups, from `first_group` on. `stored` differs from the constructor's only in G and in its strides.
  void fill(Stream& stream, std::int64_t first_group, const StoredMatrix& stored, const Call& call = {});

  [[nodiscard]] std::int64_t groups() const;
  [[nodiscard]] std::int64_t columns() const;
  [[nodiscard]] std::int64_t depth() const;
  /// Device memory in use.
  [[nodiscard]] std::int64_t bytes() const;

  [[nodiscard]] const detail::PackedState& state() const { return *state_; }

 private:
  std::shared_ptr<const detail::PackedState> state_;
};

}  // namespace gatefold
