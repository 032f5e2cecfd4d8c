// What a view's offset and strides allow a kernel to assume.
#pragma once

#include "gatefold/view.hpp"
#include "integers.hpp"

namespace gatefold::detail {

/// Whether two views name the same elements in the same order, with the same type.
bool same_elements(const View& a, const View& b);

/// Whether a view's offset and all its strides but that of `unit_axis` are multiples of `elements`.
bool steps_by(const View& view, int unit_axis, Index elements);

/// Whether a tile product can load a view in chunks of 16 bytes: each is aligned, and no line repeats, which a tensor
/// map could not describe.
bool has_aligned_chunks(const View& view, int unit_axis);

}  // namespace gatefold::detail
