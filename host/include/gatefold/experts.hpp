// A mixture-of-experts layer:
//
//   y = sum over a token's chosen experts e of weight * (down[e] act(gate_up[e] x + gate_up_bias[e]) + down_bias[e])
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "gatefold/activation.hpp"
#include "gatefold/packed.hpp"
#include "gatefold/routing.hpp"

namespace gatefold {

namespace detail {
struct ExpertState;
}

/// The weights of E experts, for hidden size H and intermediate size I. Biases have any floating type.
struct ExpertWeights {
  StoredMatrix gate_up{};    ///< E matrices of 2 I rows and depth H, the gate's rows first unless `interleaved`
  StoredMatrix gate{};       ///< With `up`, instead of `gate_up`: I rows each, in one format
  StoredMatrix up{};         ///< See `gate`
  StoredMatrix down{};       ///< E matrices of H rows and depth I
  View gate_up_bias{};       ///< [E, 2 I], in the order of `gate_up`; with `gate` and `up`, the gate's first. Optional.
  View down_bias{};          ///< [E, H], optional
  bool interleaved = false;  ///< Whether the gate has the even rows of `gate_up`
};

/// `logits = x weights' + bias`, in f32, and the choice among them. All have any floating type.
struct Router {
  View weights{};      ///< [E, H]
  View bias{};         ///< [E], optional
  View choice_bias{};  ///< [E], optional: added to the scores for the choice, but not for the weights
  RouterRule rule{};
};

struct ExpertOptions {
  Activation activation = Activation::swiglu;  ///< Or clamped_swiglu
  SwigluClamp clamp{};
  std::optional<Router> router{};  ///< Without one, each call brings its own choices.
  /// Room for so many experts, of which the constructor's weights are the first. The others are zero until filled.
  std::optional<std::int64_t> experts{};
};

/// Rows of `x` and `y` have unit stride. `y` may be exactly `x`.
struct ExpertTokens {
  View x{};  ///< [tokens, H] of any floating type, in which the intermediate values are kept too
  View y{};  ///< Out: [tokens, H] of the same type
  /// [tokens, top_k] i32, dense: the caller's own choices, instead of the router's. An id outside [0, E) adds nothing,
  /// and one that a token names twice is added twice.
  View expert_ids{};
  View weights{};  ///< [tokens, top_k] of any floating type, dense, together with `expert_ids`
};

/// Copies share the weights. Many threads may run a layer at once, each on its own stream.
class GATEFOLD_EXPORT ExpertLayer {
 public:
  /// Packs the weights and the router's, whose buffers may then be released. Other streams must wait for `call.done`
  /// before they run the layer.
  ExpertLayer(Stream& stream, const ExpertWeights& weights, const ExpertOptions& options = {}, const Call& call = {});

  /// Packs more experts, from `first_expert` on. `weights` differ from the constructor's only in E and in strides.
  void fill(Stream& stream, std::int64_t first_expert, const ExpertWeights& weights, const Call& call = {});

  /// Any number of tokens. Intermediate values lie in the stream's scratch memory, and nothing waits for the device.
  void run(Stream& stream, const ExpertTokens& tokens, const Call& call = {}) const;

  /// Device memory in use.
  [[nodiscard]] std::int64_t bytes() const;

 private:
  std::shared_ptr<const detail::ExpertState> state_;
};

}  // namespace gatefold
