// Weights as a model's file stores them: their decoders, and random ones.
#pragma once

#include <functional>
#include <vector>

#include "gatefold/packed.hpp"
#include "reference/tensor.hpp"

namespace gatefold::reference {

/// Gives a tensor's copy on a device, and an absent view for an absent tensor.
using Uploader = std::function<View(const Tensor&)>;

/// So many weights of a row are stored together in so many bytes, apart from any scales in a tensor of their own.
struct Block {
  std::int64_t weights;
  std::int64_t bytes;
};

/// Of any format but `dense`.
Block block_of(WeightFormat format, bool has_scales);

/// A `gatefold::StoredMatrix` on the host.
struct StoredMatrix {
  WeightFormat format = WeightFormat::dense;
  Tensor values{};
  Tensor scales{};
  Tensor zeros{};

  [[nodiscard]] bool present() const { return values.present(); }
  [[nodiscard]] std::int64_t groups() const { return values.size(0); }
  [[nodiscard]] std::int64_t rows() const { return values.size(1); }
  [[nodiscard]] std::int64_t depth() const;
  /// In a file.
  [[nodiscard]] std::int64_t bytes() const;

  /// `count` groups, from `first` on. An absent matrix stays absent.
  [[nodiscard]] StoredMatrix sliced(std::int64_t first, std::int64_t count) const;
  [[nodiscard]] gatefold::StoredMatrix on_device(const Uploader& upload) const;

  /// The K weights of a row, exactly.
  [[nodiscard]] std::vector<double> row(std::int64_t group, std::int64_t n) const;
  /// [G, K, count] in f32: so many rows, from `first` on, as the B of a GEMM.
  [[nodiscard]] Tensor decoded(std::int64_t first, std::int64_t count) const;
};

/// A format, with the choices that it leaves to a file.
struct Storage {
  WeightFormat format = WeightFormat::dense;
  DataType type = DataType::f32;  ///< Of dense weights, and of the scales of fp8 and int4
  bool scales_apart = true;       ///< mxfp4: gpt-oss's layout
  std::int64_t group = 128;       ///< int4: the weights that share a scale
  bool zeros = false;             ///< int4

  /// The library takes a K that is a multiple of this.
  [[nodiscard]] std::int64_t depth_step() const;
};

/// Weights of shape [G, N, K] with a mean near zero and a variance near 1 / K, so that a product keeps that of its
/// input. Every code may occur but NaN's. A large matrix repeats one small block of memory.
StoredMatrix random_matrix(const Storage& storage, const Shape& shape, std::uint64_t seed);

}  // namespace gatefold::reference
