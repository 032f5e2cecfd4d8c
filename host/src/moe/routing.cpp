#include "gatefold/routing.hpp"

#include <algorithm>

#include "dispatch/checker.hpp"
#include "moe/arguments.h"
#include "runtime/submission.hpp"

namespace gatefold {
namespace detail {
namespace {

// Every expert's work-group reads every choice. This allows 4096 experts for 16 million choices.
constexpr Index max_reads = Index{1} << 36;

void check_output(Checker& checker, const Name& name, const View& view, DataType type, Index size) {
  checker.shape(name, view, {size});
  checker.type(name, view, {type});
  checker.dense(name, view);
  checker.writes(name, view);
}

void check_routing(Checker& checker, const Routing& routing) {
  const View& ids = routing.expert_ids;
  checker.shape("expert_ids", ids, {any_size, any_size});
  checker.type("expert_ids", ids, {DataType::i32});
  checker.dense("expert_ids", ids);
  checker.reads("expert_ids", ids);
  check_output(checker, "offsets", routing.offsets, DataType::i32, any_size);
  check_output(checker, "gather", routing.gather, DataType::i32, ids.elements());
  if (routing.offsets.sizes[0] * ids.elements() > max_reads) {
    checker.fail("offsets", "has {} experts for {} choices; their product may be at most {}", routing.offsets.sizes[0],
                 ids.elements(), max_reads);
  }
  check_output(checker, "scatter", routing.scatter, DataType::i32, ids.elements());
  if (routing.weights.present() || routing.row_scale.present()) {
    checker.shape("weights", routing.weights, {ids.sizes[0], ids.sizes[1]});
    checker.floating("weights", routing.weights);
    checker.dense("weights", routing.weights);
    checker.reads("weights", routing.weights);
    check_output(checker, "row_scale", routing.row_scale, DataType::f32, ids.elements());
  }
  checker.check_overlaps();
}

void enqueue_routing(Submission& submission, const Routing& routing) {
  const DeviceInfo& device = submission.device();
  const int items = device.is_gpu ? std::min(device.max_work_group_size, 256) : 1;
  Program program{"moe/route.cl", {{"ARCH", "arch/generic.cl"}}};
  program.define({{"WORK_GROUP_SIZE", items}});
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
  submission.launch(submission.stream().kernel(program, "route"), {launch.experts + 1, items},
                    {launch, routing.expert_ids.buffer, routing.weights.buffer, routing.offsets.buffer,
                     routing.gather.buffer, routing.scatter.buffer, routing.row_scale.buffer});
}

}  // namespace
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
