#include "dispatch/extents.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>

namespace gatefold::detail {
namespace {

// The bytes that a view spans from its start, but for the steps that are multiples of `period`.
Index width_modulo(const View& view, Index period) {
  const Index size = size_of(view.type);
  Index width = size;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.sizes[axis] > 1 && view.strides[axis] * size % period != 0) {
      width += (view.sizes[axis] - 1) * view.strides[axis] * size;
    }
  }
  return width;
}

// Views whose ranges meet are still apart if they take different parts of a common period, as two sets of columns do.
// `second` starts `distance` bytes after `first`.
bool interleave(const View& first, const View& second, Index distance) {
  for (const View* view : {&first, &second}) {
    for (int axis = 0; axis < view->rank; ++axis) {
      if (view->sizes[axis] <= 1 || view->strides[axis] == 0) continue;
      const Index period = view->strides[axis] * size_of(view->type);
      const Index start = distance % period;
      if (width_modulo(first, period) <= start && start + width_modulo(second, period) <= period) return true;
    }
  }
  return false;
}

// The bytes from one position of a view's outermost axis to the next, or 0 for a single element.
Index longest_step(const View& view) {
  Index step = 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.sizes[axis] > 1) step = std::max(step, view.strides[axis] * size_of(view.type));
  }
  return step;
}

// A sweep in order of address, over the extents that have begun and not ended: those read, and those written.
std::optional<Overlap> compare_all(std::span<Extent> extents) {
  std::sort(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) { return a.start < b.start; });
  std::array<std::vector<const Extent*>, 2> open;
  for (const Extent& extent : extents) {
    for (std::size_t written = extent.written ? 0 : 1; written < open.size(); ++written) {
      std::erase_if(open[written], [&](const Extent* old) { return old->end <= extent.start; });
      for (const Extent* old : open[written]) {
        if (interleave(*old->view, *extent.view, extent.start - old->start)) continue;
        return extent.written ? Overlap{extent.name, old->name} : Overlap{old->name, extent.name};
      }
    }
    open[extent.written ? 1 : 0].push_back(&extent);
  }
  return std::nullopt;
}

// Slices and tiles of one matrix all meet in address, so comparing those that meet would be quadratic. Rounds cut the
// extents of a root into sets that cannot touch: in turn by address, and by address modulo a row.
std::optional<Overlap> overlap_in_root(std::span<Extent> extents, int round) {
  constexpr std::size_t few = 8;
  constexpr int rounds = 8;
  if (std::none_of(extents.begin(), extents.end(), [](const Extent& extent) { return extent.written; })) {
    return std::nullopt;
  }
  if (extents.size() <= few || round == rounds) return compare_all(extents);

  Index period = 0;
  if (round % 2 == 1) {
    for (const Extent& extent : extents) period = std::max(period, extent.written ? longest_step(*extent.view) : 0);
  }
  Index reach = 0;
  for (Extent& extent : extents) {
    extent.low = period > 0 ? extent.start % period : extent.start;
    extent.high = period > 0 ? extent.low + width_modulo(*extent.view, period) : extent.end;
    reach = std::max(reach, extent.high);
  }
  std::sort(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) { return a.low < b.low; });

  // The end of the set that begins at `first`, and that reaches at least to `high`.
  const auto end_of_set = [&](auto first, Index high) {
    for (; first != extents.end() && first->low < high; ++first) high = std::max(high, first->high);
    return first;
  };
  // What runs past the end of a period comes round to its start, so those there join the last set.
  const auto wrapped = period > 0 ? end_of_set(extents.begin(), reach - period) : extents.begin();
  const auto unwrapped = std::rotate(extents.begin(), wrapped, extents.end());
  for (auto first = extents.begin(); first != extents.end();) {
    auto last = end_of_set(first, first->high);
    if (last >= unwrapped) last = extents.end();
    if (const auto found = overlap_in_root({first, last}, round + 1)) return found;
    first = last;
  }
  return std::nullopt;
}

// The usual call has a few arguments, and a buffer for each that it writes. That takes no sorting to see.
bool have_own_roots(const std::vector<Extent>& extents) {
  constexpr std::size_t few = 12;
  const auto is_shared = [&](const Extent& extent) {
    return extent.written && std::ranges::count(extents, extent.root, &Extent::root) > 1;
  };
  return extents.size() <= few && std::ranges::none_of(extents, is_shared);
}

void keep_written_roots(std::vector<Extent>& extents) {
  std::vector<cl_mem> roots;
  for (const Extent& extent : extents) {
    if (extent.written && (roots.empty() || roots.back() != extent.root)) roots.push_back(extent.root);
  }
  std::sort(roots.begin(), roots.end(), std::less());
  std::erase_if(extents, [&](const Extent& extent) {
    return !std::binary_search(roots.begin(), roots.end(), extent.root, std::less());
  });
}

}  // namespace

std::string Name::text() const {
  return fmt::format("{}{}{}{}", stem, index < 0 ? "" : fmt::format("[{}]", index), *member != '\0' ? "." : "", member);
}

std::optional<Overlap> find_overlap(std::vector<Extent>& extents) {
  if (have_own_roots(extents)) return std::nullopt;
  keep_written_roots(extents);
  if (extents.size() < 2) return std::nullopt;
  std::sort(extents.begin(), extents.end(),
            [](const Extent& a, const Extent& b) { return std::less()(a.root, b.root); });
  for (auto first = extents.begin(); first != extents.end();) {
    const auto last = std::find_if(first, extents.end(), [&](const Extent& e) { return e.root != first->root; });
    if (const auto found = overlap_in_root({first, last}, 0)) return found;
    first = last;
  }
  return std::nullopt;
}

}  // namespace gatefold::detail
