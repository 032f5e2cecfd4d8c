// From a router's logits to its choices, and from those to the tables of a ragged GEMM.
#pragma once

#include "gatefold/call.hpp"
#include "gatefold/context.hpp"

namespace gatefold {

enum class Scoring { softmax, sigmoid };

/// Chooses the `top_k` experts with the best `score + choice_bias`, best first. The lower index wins a tie.
/// `weight = scale * score / (sum of the chosen scores)`
struct RouterRule {
  int top_k = 0;  ///< From 1 to 64, and to the number of experts that may be chosen
  Scoring scoring = Scoring::softmax;
  bool renormalise = true;  ///< Whether the weight is divided by that sum
  int groups = 1;      ///< The experts form so many equal groups, at most 256, each scored by the sum of its two best
  int top_groups = 1;  ///< Only so many of the best groups are chosen from
  float scale = 1;
};

/// All views are dense, and no output overlaps another argument. A NaN score counts as the best, so a token
/// with a NaN logit gets valid, distinct ids, and a NaN weight.
struct TopK {
  View logits{};       ///< [tokens, E] of any floating type; E is at most 4096
  View choice_bias{};  ///< [E] of any floating type, optional
  View expert_ids{};   ///< Out: [tokens, top_k] i32
  View weights{};      ///< Out: [tokens, top_k] f32
  RouterRule rule{};
};

GATEFOLD_EXPORT void top_k(Stream& stream, const TopK& choice, const Call& call = {});

/// Sorts the M = tokens * top_k choices by expert, and within an expert by their position `token * top_k + rank`.
/// Choices whose id is outside [0, G) come last, past the last offset. All views are dense, and no output overlaps
/// another argument.
struct Routing {
  View expert_ids{};  ///< [tokens, top_k] i32
  View weights{};     ///< [tokens, top_k] of any floating type; optional, together with `row_scale`
  View offsets{};     ///< Out: [G] i32, the cumulative end of each expert's rows
  View gather{};      ///< Out: [M] i32, each row's token
  View scatter{};     ///< Out: [M] i32, each row's position
  View row_scale{};   ///< Out: [M] f32, each row's weight
};

GATEFOLD_EXPORT void route(Stream& stream, const Routing& routing, const Call& call = {});

}  // namespace gatefold
