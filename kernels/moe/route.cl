// Sorts a router's choices by expert, keeping their order. Work-group e finds the choices of expert e, and one more
// finds those with no valid expert. Each reads all ids, so none waits for another and one launch is enough.
//
// Needs WORK_GROUP_SIZE.

#define VECTOR_SIZE 2
#include "arch/generic.cl"
#include "common/storage.cl"
#include "moe/arguments.h"

kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void route(RoutingLaunch launch,
                                                                               global const int* ids,
                                                                               ConstBytes weights, global int* offsets,
                                                                               global int* gather, global int* scatter,
                                                                               global float* row_scale) {
  local int2 counts[WORK_GROUP_SIZE];  // Choices of earlier experts, and of this one.
  const int choices = launch.choices, experts = launch.experts;
  const uint expert = get_group_id(0);
  const int share = CEIL_DIV(choices, WORK_GROUP_SIZE);
  const int first = min(item_id() * share, choices), end = min(first + share, choices);

  int2 own = 0;
  for (int choice = first; choice < end; ++choice) {
    const uint id = min((uint)ids[launch.ids_start + choice], (uint)experts);
    own += (int2)(id < expert, id == expert);
  }
  counts[item_id()] = own;
  barrier(CLK_LOCAL_MEM_FENCE);  // All shares are counted.

  int row = 0;
  for (int item = 0; item < WORK_GROUP_SIZE; ++item) row += counts[item].x + (item < item_id() ? counts[item].y : 0);
  const int end_row = row + own.y;
  if (item_id() == WORK_GROUP_SIZE - 1 && expert < experts) offsets[launch.offsets_start + expert] = end_row;

  for (int choice = first; choice < end && row < end_row; ++choice) {
    if (min((uint)ids[launch.ids_start + choice], (uint)experts) != expert) continue;
    gather[launch.gather_start + row] = choice / launch.top_k;
    scatter[launch.scatter_start + row] = choice;
    if (row_scale)
      row_scale[launch.row_scale_start + row] = load_value(weights, launch.weights_start + choice, launch.weights_type);
    ++row;
  }
}
