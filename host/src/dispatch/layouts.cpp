#include "dispatch/layouts.hpp"

#include <algorithm>

namespace gatefold::detail {

bool same_elements(const View& a, const View& b) {
  if (a.buffer != b.buffer || a.type != b.type || a.rank != b.rank || a.offset != b.offset) return false;
  for (int axis = 0; axis < std::min(a.rank, View::max_rank); ++axis) {
    if (a.sizes[axis] != b.sizes[axis] || (a.sizes[axis] > 1 && a.strides[axis] != b.strides[axis])) return false;
  }
  return true;
}

bool steps_by(const View& view, int unit_axis, Index elements) {
  Index bits = view.offset;
  for (int axis = 0; axis < view.rank; ++axis) bits |= axis == unit_axis ? 0 : view.strides[axis];
  return (bits & (elements - 1)) == 0;  // Runs and chunks are powers of two.
}

bool has_aligned_chunks(const View& view, int unit_axis) {
  for (int axis = 0; axis < view.rank; ++axis) {
    if (axis != unit_axis && view.strides[axis] == 0) return false;
  }
  return steps_by(view, unit_axis, 16 / size_of(view.type));
}

}  // namespace gatefold::detail
