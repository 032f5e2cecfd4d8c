#include "moe/routing.hpp"

#include <algorithm>

#include "device/figures.hpp"

namespace gatefold {
namespace detail {
namespace {

void check_routing(Checker& checker, const Routing& routing) {
  const View& ids = routing.expert_ids;
  checker.dense_input("expert_ids", ids, {any_size, any_size}, DataType::i32);
  checker.dense_output("offsets", routing.offsets, {any_size}, DataType::i32);
  checker.dense_output("gather", routing.gather, {ids.elements()}, DataType::i32);
  checker.dense_output("scatter", routing.scatter, {ids.elements()}, DataType::i32);
  if (routing.weights.present() || routing.row_scale.present()) {
    checker.dense_input("weights", routing.weights, {ids.sizes[0], ids.sizes[1]});
    checker.dense_output("row_scale", routing.row_scale, {ids.elements()}, DataType::f32);
  }
  checker.check_overlaps();
}

}  // namespace

void enqueue_routing(Submission& submission, const Routing& routing) {
  const RoutingLaunch launch{.ids_start = routing.expert_ids.offset,
                             .weights_start = routing.weights.offset,
                             .offsets_start = routing.offsets.offset,
                             .gather_start = routing.gather.offset,
                             .scatter_start = routing.scatter.offset,
                             .row_scale_start = routing.row_scale.offset,
                             .choices = static_cast<int>(routing.expert_ids.elements()),
                             .top_k = static_cast<int>(routing.expert_ids.sizes[1]),
                             .experts = static_cast<int>(routing.offsets.sizes[0]),
                             .weights_type = static_cast<int>(routing.weights.type)};
  const bool lanes = has_lanes(submission.device());
  const Program program{.file = "moe/route.cl", .bindings = {{"ARCH", "arch/generic.cl"}}, .barrier_free = !lanes};
  const auto enqueue = [&](Kernel& kernel, Grid grid, cl_mem counts) {
    submission.launch(kernel, grid,
                      {launch, routing.expert_ids.buffer, routing.weights.buffer, routing.offsets.buffer,
                       routing.gather.buffer, routing.scatter.buffer, routing.row_scale.buffer, counts});
  };

  // Comparing all pairs is quicker than a second launch, up to so many of them.
  const Index items = Index{launch.choices} + launch.experts;
  const bool few = std::max(launch.choices, 1) * items <= Index{1} << (lanes ? 18 : 15);
  if (few || submission.prepares()) {
    enqueue(submission.stream().kernel(program, "route_few"), submission.grid_for(items), nullptr);
  }
  if (few) return;

  // Every block reads the counts of all, so there are few blocks, and together no more counts than items.
  constexpr Index most_blocks = 64;
  const Index bins = Index{launch.experts} + 1;
  const Index useful_blocks = std::min<Index>(figures_of(submission.device()).cores, most_blocks);
  const Index blocks =
      std::clamp<Index>(launch.choices / std::max<Index>(bins, ROUTE_MAX_WORK_GROUP_SIZE), 1, useful_blocks);
  cl_mem counts = submission.scratch(Scratch::work, 8 * std::min(useful_blocks * bins, items + 1));
  for (const char* name : {"count", "place"}) {
    Kernel& kernel = submission.stream().kernel(program, name);
    enqueue(kernel,
            {blocks, lanes ? std::min<Index>({kernel.max_work_group_size, submission.device().max_work_group_size,
                                              ROUTE_MAX_WORK_GROUP_SIZE})
                           : 1},
            counts);
  }
}

}  // namespace detail

void route(Stream& stream, const Routing& routing, const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("route", stream.state().shared());
    detail::check_routing(checker, routing);
    if (call.choice != nullptr) *call.choice = {{}, "heuristic", "route", {{}}};
    if (call.action == Action::explain) return;
    detail::Submission submission(stream.state(), call);
    detail::enqueue_routing(submission, routing);
    submission.finish();
  });
}

}  // namespace gatefold
