// Sorts a router's choices by expert, keeping their order. Work-group e finds the choices of expert e, and one more
// finds those with no valid expert. Each reads all ids, so none waits for another and one launch is enough.
//
// Needs WORK_GROUP_SIZE.

#define RUN 2
#include "backend/standard.cl"
#include "common/storage.cl"

kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void route(
    int choices, int top_k, int experts, global const int* ids, long ids_offset, ConstBytes weights,
    long weights_offset, int weights_type, global int* offsets, long offsets_offset, global int* gather,
    long gather_offset, global int* scatter, long scatter_offset, global float* row_scale, long row_scale_offset) {
  local int2 counts[WORK_GROUP_SIZE];  // Choices of earlier experts, and of this one.
  const uint expert = get_group_id(0);
  const int share = CEIL_DIV(choices, WORK_GROUP_SIZE);
  const int first = min(item_id() * share, choices), end = min(first + share, choices);

  int2 own = 0;
  for (int choice = first; choice < end; ++choice) {
    const uint id = min((uint)ids[ids_offset + choice], (uint)experts);
    own += (int2)(id < expert, id == expert);
  }
  counts[item_id()] = own;
  barrier(CLK_LOCAL_MEM_FENCE);  // All shares are counted.

  int row = 0;
  for (int item = 0; item < WORK_GROUP_SIZE; ++item) row += counts[item].x + (item < item_id() ? counts[item].y : 0);
  const int end_row = row + own.y;
  if (item_id() == WORK_GROUP_SIZE - 1 && expert < experts) offsets[offsets_offset + expert] = end_row;

  for (int choice = first; choice < end && row < end_row; ++choice) {
    if (min((uint)ids[ids_offset + choice], (uint)experts) != expert) continue;
    gather[gather_offset + row] = choice / top_k;
    scatter[scatter_offset + row] = choice;
    if (row_scale) row_scale[row_scale_offset + row] = load_value(weights, weights_offset + choice, weights_type);
    ++row;
  }
}
