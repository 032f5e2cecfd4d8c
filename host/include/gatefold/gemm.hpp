// Matrix products: plain, in listed groups, or over ragged rows.
//
// A and B have one floating type, and C and D another or the same. Sums are kept in f32. Either of the last two axes
// of A and B has stride one, so `View::transposed` gives the transposed forms. Rows of C and D have unit stride.
// An absent C is ignored whatever beta is, and C is not read when beta is zero. C may be exactly D; D overlaps no
// other argument. Sizes are below 2^31 - 2^16 on each axis.
#pragma once

#include <span>

#include "gatefold/activation.hpp"
#include "gatefold/call.hpp"
#include "gatefold/context.hpp"
#include "gatefold/packed.hpp"

namespace gatefold {

/// `d = activation(alpha * a b + beta * c + bias)`
struct Gemm {
  View a{};  ///< [M, K]
  View b{};  ///< [K, N]
  View c{};  ///< [M, N], optional
  View d{};  ///< [M, N], or N / 2 columns with swiglu
  float alpha = 1;
  float beta = 1;
  View bias{};                               ///< [N] of any floating type, optional
  Activation activation = Activation::none;  ///< Any but hard_sigmoid
  SwigluClamp clamp{};
  const PackedMatrix* packed_b = nullptr;  ///< One group, instead of `b`. A then has any floating type.
};

/// `d = row_scale * activation(alpha * a b[g] + beta * c + bias[g])`, where g is the group of each of M rows.
///
/// The host never reads `offsets`, `gather` or `scatter`. Offsets are clamped to [0, M], a bad gather index reads
/// zeros, and a bad scatter index writes nothing. These three and `row_scale` are dense.
struct RaggedGemm {
  View a{};          ///< [M, K], or any number of rows with `gather`
  View b{};          ///< [G, K, N]
  View offsets{};    ///< [G] i32, the cumulative end of each group's rows. Optional if G is 1.
  View c{};          ///< [M, N], optional. Not `d` with `scatter` or swiglu.
  View d{};          ///< [M, N], or N / 2 columns with swiglu, or any number of rows with `scatter`
  View bias{};       ///< [G, N] of any floating type, optional
  View gather{};     ///< [M] i32, optional: row i reads row `gather[i]` of `a`
  View scatter{};    ///< [M] i32, distinct, optional: row i writes row `scatter[i]` of `d`
  View row_scale{};  ///< [M] f32, optional
  float alpha = 1;
  float beta = 1;
  Activation activation = Activation::none;  ///< Any but hard_sigmoid
  bool zero_tail = true;                     ///< Whether rows past the last offset are written as zero.
  SwigluClamp clamp{};
  const PackedMatrix* packed_b = nullptr;  ///< Instead of `b`. A then has any floating type.
};

/// `d[g] = alpha * a[:, k] b[k, :] + beta * c[g]`, where k is group g's range of the depth: an expert's weight
/// gradient.
///
/// The host never reads `offsets`, which are clamped to [0, K]. What lies past the last one is never used.
struct DepthGemm {
  View a{};        ///< [M, K]
  View b{};        ///< [K, N]
  View offsets{};  ///< [G] i32, dense, the cumulative end of each group's depth
  View c{};        ///< [G, M, N], optional
  View d{};        ///< [G, M, N]
  float alpha = 1;
  float beta = 1;
};

GATEFOLD_EXPORT void gemm(Stream& stream, const Gemm& product, const Call& call = {});

/// Independent products of the same types. Neighbours in the list that use the same buffers and transposes share one
/// launch. No group's D overlaps another group's arguments. A bias or an activation is refused.
GATEFOLD_EXPORT void grouped_gemm(Stream& stream, std::span<const Gemm> groups, const Call& call = {});

/// All groups in one launch.
GATEFOLD_EXPORT void grouped_gemm(Stream& stream, const RaggedGemm& product, const Call& call = {});
GATEFOLD_EXPORT void depth_gemm(Stream& stream, const DepthGemm& product, const Call& call = {});

}  // namespace gatefold
