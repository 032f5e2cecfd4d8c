// From a router's top-k choices to the tables of a ragged GEMM.
#pragma once

#include "gatefold/call.hpp"
#include "gatefold/context.hpp"

namespace gatefold {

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
