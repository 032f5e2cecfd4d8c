// Adds the partial sums of K_SLICES sub-groups in local memory, in a fixed order.
//
// Work-items at the same place in each slice hold partial sums of the same vectors. The vectors form parts, which the
// operation finishes one by one. After `share_partial` on every vector and a barrier, the parts are dealt out among
// those work-items: each finishes `owned_part(0)`, `owned_part(1)`, ... as long as there is such a part. With one slice
// nothing touches memory, and `owned_part(i)` is the constant i.

#include "common/sub_groups.cl"

#define PARTIALS_SIZE(vectors) (K_SLICES > 1 ? (vectors)*COMPUTING_ITEMS : 1)
#define OWNED_PARTS(parts) CEIL_DIV(parts, K_SLICES)

INLINE int owned_part(int iteration) { return iteration * K_SLICES + k_slice(); }

INLINE void share_partial(local Vector* partials, int vector, Vector value) {
  if (K_SLICES > 1) partials[vector * COMPUTING_ITEMS + item_id()] = value;
}

// `unsliced` is the result when there is one slice.
INLINE Vector total_of(local const Vector* partials, int vector, Vector unsliced) {
  if (K_SLICES == 1) return unsliced;
  local const Vector* first = partials + vector * COMPUTING_ITEMS + item_id() % SLICE_ITEMS;
  Vector total = first[0];
  UNROLL
  for (int slice = 1; slice < K_SLICES; ++slice) total += first[slice * SLICE_ITEMS];
  return total;
}
