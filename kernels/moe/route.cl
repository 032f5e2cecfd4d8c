// Sorts a router's choices by expert, keeping their order. Choices with no valid expert share one more bin, the last.
//
// While bins times choices are few, one launch does, `route_by_bin`. Otherwise it is a counting sort, in which each
// work-group has one block of the choices: `count`, then `place`. No work-group waits for another, and each may have
// any size up to the maximum.

#define VECTOR_SIZE 2
#include "arch/generic.cl"
#include "common/base.cl"
#include "common/storage.cl"
#include "moe/arguments.h"

// `counts` is [2, blocks, bins]: each block's choices of a bin, and then the row that its next one gets.
#define ROUTE_PARAMETERS                                                                                    \
  RoutingLaunch launch, global const int *ids, ConstBytes weights, global int *offsets, global int *gather, \
      global int *scatter, global float *row_scale, global int *counts

INLINE int bin_of(RoutingLaunch launch, global const int* ids, int choice) {
  return min((uint)ids[launch.ids_start + choice], (uint)launch.experts);
}

INLINE void store_row(RoutingLaunch launch, ConstBytes weights, global int* gather, global int* scatter,
                      global float* row_scale, int row, int choice) {
  gather[launch.gather_start + row] = choice / launch.top_k;
  scatter[launch.scatter_start + row] = choice;
  if (!row_scale) return;
  row_scale[launch.row_scale_start + row] = load_value(weights, launch.weights_start + choice, launch.weights_type);
}

#define LOADS_IN_FLIGHT 16

// Work-items sum their counts in bands of this many.
#define BAND 16

// A work-group marks its bin's choices in a bit set, and counts those of earlier bins. Each work-item then writes the
// rows of a range of the set.
kernel void route_by_bin(ROUTE_PARAMETERS) {
  local uint marks[ROUTE_MAX_MARKS / 32];
  local int marked[ROUTE_MAX_WORK_GROUP_SIZE], band_marked[ROUTE_MAX_WORK_GROUP_SIZE / BAND], earlier;
  const int bin = get_group_id(0), item = item_id(), items = get_local_size(0), words = CEIL_DIV(launch.choices, 32);
  for (int word = item; word < words; word += items) marks[word] = 0;
  if (item % BAND == 0) band_marked[item / BAND] = 0;
  if (item == 0) earlier = 0;
  barrier(CLK_LOCAL_MEM_FENCE);  // All is cleared.

  int below = 0;
  for (int first = item; first < launch.choices; first += LOADS_IN_FLIGHT * items) {
    int bins[LOADS_IN_FLIGHT];
    UNROLL
    for (int i = 0; i < LOADS_IN_FLIGHT; ++i) bins[i] = bin_of(launch, ids, min(first + i * items, launch.choices - 1));
    UNROLL
    for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
      const uint choice = first + i * items;
      below += choice < launch.choices && bins[i] < bin;
      if (choice < launch.choices && bins[i] == bin) atomic_or(marks + choice / 32, 1u << choice % 32);
    }
  }
  if (below > 0) atomic_add(&earlier, below);
  barrier(CLK_LOCAL_MEM_FENCE);  // The set is whole.

  const int share = CEIL_DIV(words, items), first_word = item * share, end_word = min(first_word + share, words);
  int own = 0;
  for (int word = first_word; word < end_word; ++word) own += popcount(marks[word]);
  marked[item] = own;
  if (own > 0) atomic_add(band_marked + item / BAND, own);
  barrier(CLK_LOCAL_MEM_FENCE);  // The counts are shared.

  int row = earlier;
  for (int band = 0; band < item / BAND; ++band) row += band_marked[band];
  for (int other = item / BAND * BAND; other < item; ++other) row += marked[other];
  for (int word = first_word; word < end_word; ++word) {
    for (uint bits = marks[word]; bits != 0; bits &= bits - 1) {
      store_row(launch, weights, gather, scatter, row_scale, row++, 32 * word + 31 - clz(bits & -bits));
    }
  }
  if (item == items - 1 && bin < launch.experts) offsets[launch.offsets_start + bin] = row;
}

INLINE int block_start(RoutingLaunch launch, int block) { return (long)launch.choices * block / get_num_groups(0); }

kernel void count(ROUTE_PARAMETERS) {
  const int block = get_group_id(0), items = get_local_size(0), bins = launch.experts + 1;
  global int* own = counts + (long)block * bins;
  for (int bin = item_id(); bin < bins; bin += items) own[bin] = 0;
  barrier(CLK_GLOBAL_MEM_FENCE);  // The counts are cleared.
  const int end = block_start(launch, block + 1);
  for (int choice = block_start(launch, block) + item_id(); choice < end; choice += items) {
    atomic_inc(own + bin_of(launch, ids, choice));
  }
}

kernel void place(ROUTE_PARAMETERS) {
  local int shared[ROUTE_MAX_WORK_GROUP_SIZE];
  const int block = get_group_id(0), blocks = get_num_groups(0), bins = launch.experts + 1;
  const int item = item_id(), items = get_local_size(0);
  global int* next_row = counts + (long)(blocks + block) * bins;

  // A block's rows of a bin follow all earlier bins, and that bin's rows from earlier blocks.
  int rows = 0;
  for (int first = 0; first < bins; first += items) {
    const int bin = first + item;
    int total = 0, earlier = 0;
    for (int other = 0; other < (bin < bins ? blocks : 0); ++other) {
      const int choices = counts[(long)other * bins + bin];
      total += choices;
      earlier += other < block ? choices : 0;
    }
    shared[item] = total;
    barrier(CLK_LOCAL_MEM_FENCE);  // The totals are shared.
    int start = rows;
    for (int other = 0; other < items; ++other) {
      start += other < item ? shared[other] : 0;
      rows += shared[other];
    }
    if (bin < bins) next_row[bin] = start + earlier;
    if (bin < launch.experts && block == 0) offsets[launch.offsets_start + bin] = start + total;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The totals are read, and the rows stored.
  }

  const int end = block_start(launch, block + 1);
  for (int first = block_start(launch, block); first < end; first += items) {
    const int choice = first + item, bin = choice < end ? bin_of(launch, ids, choice) : -1;
    int row = bin >= 0 ? next_row[bin] : 0, later = 0;
    shared[item] = bin;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The bins are shared, and their rows read.
    for (int other = 0; other < items; ++other) {
      row += (shared[other] == bin) & (other < item);
      later += (shared[other] == bin) & (other > item);
    }
    if (bin >= 0) store_row(launch, weights, gather, scatter, row_scale, row, choice);
    if (bin >= 0 && later == 0) next_row[bin] = row + 1;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The bins are read, and their rows advanced.
  }
}
