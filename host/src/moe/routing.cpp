#include "moe/routing.hpp"

#include <algorithm>
#include <utility>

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
  RoutingLaunch launch{.ids_start = routing.expert_ids.offset,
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
  const auto enqueue = [&](const char* name, Index work_groups, Index most_items, cl_mem counts) {
    Kernel& kernel = submission.stream().kernel(program, name);
    const Index items =
        lanes ? std::min<Index>({kernel.max_work_group_size, submission.device().max_work_group_size, most_items}) : 1;
    submission.launch(kernel, {work_groups, items},
                      {launch, routing.expert_ids.buffer, routing.weights.buffer, routing.offsets.buffer,
                       routing.gather.buffer, routing.scatter.buffer, routing.row_scale.buffer, counts});
  };

  // Reading all choices for each bin is quicker than a second launch, up to so many for each core.
  const Index bins = Index{launch.experts} + 1;
  const Index cores = figures_of(submission.device()).cores;
  const Index core_reads = ceil_div(bins, cores) * std::max(launch.choices, 1);
  const bool few = launch.choices <= ROUTE_MAX_MARKS && core_reads <= Index{1} << (lanes ? 16 : 14);
  const Index useful_items = std::clamp<Index>(round_up(launch.choices / 8, 64), 64, ROUTE_MAX_WORK_GROUP_SIZE);
  if (few)
    return enqueue("route_by_bin", bins, submission.device().is_gpu ? useful_items : ROUTE_MAX_WORK_GROUP_SIZE,
                   nullptr);
  if (submission.prepares()) {
    const int choices = std::exchange(launch.choices, 0);
    enqueue("route_by_bin", bins, ROUTE_MAX_WORK_GROUP_SIZE, nullptr);
    launch.choices = choices;
  }

  // Every block reads the counts of all, so there are few blocks, and together no more counts than items.
  constexpr Index most_blocks = 64;
  constexpr Index block_items = 256;
  const Index useful_blocks = std::min(cores, most_blocks);
  const Index blocks = std::clamp<Index>(launch.choices / std::max(bins, block_items), 1, useful_blocks);
  cl_mem counts = submission.scratch(Scratch::work, 8 * std::min(useful_blocks * bins, launch.choices + bins));
  for (const char* name : {"count", "place"}) enqueue(name, blocks, block_items, counts);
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
