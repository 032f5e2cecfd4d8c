// A mixture-of-experts layer: routing, two grouped GEMMs and a sum, none of which waits for the device.
//
//   y[token] = sum over its top k of weight * down[expert] swiglu(up[expert] x[token])
#pragma once

#include <cstdint>
#include <vector>

#include "gatefold/gatefold.hpp"

namespace gatefold::examples {

/// Holds the routing tables and intermediate results for one batch size.
class ExpertLayer {
 public:
  /// `up` is [experts, 2 * intermediate, hidden], its gate half first; `down` is [experts, hidden, intermediate].
  /// The layer borrows both.
  ExpertLayer(const Context& context, const View& up, const View& down, std::int64_t tokens, std::int64_t top_k)
      : up_(up.transposed(1, 2)), down_(down.transposed(1, 2)) {
    const auto allocate = [&](DataType type, std::initializer_list<std::int64_t> shape) {
      const auto bytes = static_cast<std::size_t>(View({}, type, shape).elements() * size_of(type));
      return View(buffers_.emplace_back(context, bytes), type, shape);
    };
    const std::int64_t rows = tokens * top_k;
    const std::int64_t hidden = down.sizes[1];
    tables_ = {.offsets = allocate(DataType::i32, {up.sizes[0]}),
               .gather = allocate(DataType::i32, {rows}),
               .scatter = allocate(DataType::i32, {rows}),
               .row_scale = allocate(DataType::f32, {rows})};
    activations_ = allocate(up.type, {rows, down.sizes[2]});
    contributions_ = allocate(up.type, {rows, hidden});
    const View by_rank = View(contributions_.buffer, up.type, {tokens, top_k, hidden}).transposed(0, 1);
    for (std::int64_t rank = 0; rank < top_k; ++rank) terms_.push_back(by_rank.at(rank));
  }

  /// Takes the router's choices: `expert_ids` and `weights`, both [tokens, top_k].
  void route(Stream& stream, const View& expert_ids, const View& weights) const {
    Routing routing = tables_;
    routing.expert_ids = expert_ids;
    routing.weights = weights;
    gatefold::route(stream, routing);
  }

  /// `x` and `y` are [tokens, hidden]. Tokens are gathered as the first GEMM loads them, and weighted and put back
  /// in order as the second one stores them, so nothing is copied in between.
  void run(Stream& stream, const View& x, const View& y, const Call& up_call = {}, const Call& down_call = {},
           const Call& sum_call = {}) const {
    grouped_gemm(stream,
                 RaggedGemm{.a = x,
                            .b = up_,
                            .offsets = tables_.offsets,
                            .d = activations_,
                            .gather = tables_.gather,
                            .activation = Activation::swiglu},
                 up_call);
    grouped_gemm(stream,
                 RaggedGemm{.a = activations_,
                            .b = down_,
                            .offsets = tables_.offsets,
                            .d = contributions_,
                            .scatter = tables_.scatter,
                            .row_scale = tables_.row_scale},
                 down_call);
    sum(stream, {.inputs = terms_, .y = y}, sum_call);
  }

  /// What the two GEMMs write.
  [[nodiscard]] std::vector<View> intermediates() const { return {activations_, contributions_}; }

 private:
  View up_;
  View down_;
  std::vector<Buffer> buffers_;
  Routing tables_;
  View activations_;
  View contributions_;
  std::vector<View> terms_;
};

}  // namespace gatefold::examples
