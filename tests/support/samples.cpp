#include "support/samples.hpp"

#include "support/experts_tester.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/routing_tester.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {

std::vector<Sample> samples() {
  const GemmFormat format{.type = bf16, .placement = Placement::aligned, .c = Addend::in_place};
  std::vector<Sample> all{
      {maker<ListedTester>(std::vector<GemmSize>{{70, 136, 64}, {9, 40, 200}, {130, 72, 24}}, format, 2)},
      {maker<ListedTester>(std::vector<GemmSize>{{4, 24, 8200}}, format)},
      {maker<RaggedTester>(RaggedSize{{150, 0, 7}, 136, 72, 5},
                           GemmFormat{.type = bf16, .placement = Placement::aligned},
                           Fusions{.bias = f32, .gather = true, .scatter = true, .row_scale = true})},
      {maker<SumTester>(SumCase{.shape = {2000}, .inputs = 140, .types = {bf16}, .one_buffer = true, .in_place = 139})},
      {maker<RoutingTester>(RoutingCase{.tokens = 3000})},
      {maker<ExpertsTester>(ExpertsCase{.tokens = 3, .rule = RouterRule{.top_k = 2}})},
      {maker<ExpertsTester>(ExpertsCase{.tokens = 150, .rule = RouterRule{.top_k = 2}, .in_place = true})}};
  const GruCase gru{
      .steps = 24, .layers = 2, .options = {.type = bf16}, .placement = Placement::aligned, .in_place = true};
  for (const Strategy strategy : device_strategies()) {
    all.push_back({maker<GruTester>(gru), {.strategy = strategy}});
  }
  return all;
}

}  // namespace gatefold::test
