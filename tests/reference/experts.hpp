// The router and the layer of gatefold/experts.hpp, in double precision.
#pragma once

#include <vector>

#include "gatefold/experts.hpp"
#include "reference/stored_matrix.hpp"

namespace gatefold::reference {

/// One token's experts, and the weight of each.
struct Choices {
  std::vector<double> ids;
  std::vector<double> weights;
};

/// Best first. `choice_bias` may be absent. No logit is NaN.
Choices top_k(const std::vector<double>& logits, const Tensor& choice_bias, const RouterRule& rule);

/// The arguments of `gatefold::ExpertLayer`'s constructor, on the host.
struct Experts {
  StoredMatrix gate_up{};
  StoredMatrix gate{};
  StoredMatrix up{};
  StoredMatrix down{};
  Tensor gate_up_bias{};
  Tensor down_bias{};
  bool interleaved = false;
  Activation activation = Activation::swiglu;
  SwigluClamp clamp{};
  Tensor router{};  ///< Absent if each call brings its own choices.
  Tensor router_bias{};
  Tensor choice_bias{};
  RouterRule rule{};

  [[nodiscard]] std::int64_t count() const { return down.groups(); }
  /// Of `experts` experts, from `first` on.
  [[nodiscard]] ExpertWeights weights_on_device(std::int64_t first, std::int64_t experts, const Uploader& upload) const;
  [[nodiscard]] ExpertOptions options_on_device(const Uploader& upload) const;

  /// These take one token's row of `x`.
  [[nodiscard]] Choices choose(const std::vector<double>& x) const;
  [[nodiscard]] std::vector<double> run(const std::vector<double>& x, const Choices& choices) const;

  /// For tokens of this type.
  [[nodiscard]] double tolerance(DataType type) const;
};

/// [tokens, top_k]: distinct experts for each token, all equally likely.
Tensor random_expert_ids(std::int64_t tokens, std::int64_t top_k, std::int64_t experts, std::uint64_t seed);

}  // namespace gatefold::reference
