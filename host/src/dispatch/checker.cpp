#include "dispatch/checker.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "dispatch/layouts.hpp"
#include "runtime/drivers.hpp"

namespace gatefold::detail {
namespace {

std::span<const Index> sizes_of(const View& view) {
  return {view.sizes.data(), static_cast<std::size_t>(std::clamp(view.rank, 0, View::max_rank))};
}

bool is_empty(const View& view) {
  const auto sizes = sizes_of(view);
  return std::find(sizes.begin(), sizes.end(), 0) != sizes.end();
}

// One past the last element, or -1 if that overflows.
Index end_of(const View& view) {
  Index end = view.offset;
  for (int axis = 0; axis < view.rank; ++axis) {
    Index reach = 0;
    if (__builtin_mul_overflow(view.sizes[axis] - 1, view.strides[axis], &reach) ||
        __builtin_add_overflow(end, reach, &end)) {
      return -1;
    }
  }
  return end == INT64_MAX ? -1 : end + 1;
}

// From the smallest stride up, each must step over all that the smaller ones reach.
bool overlaps_itself(const View& view) {
  for (int axis = 0; axis < view.rank; ++axis) {
    Index reach = 0;
    for (int other = 0; other < view.rank; ++other) {
      if (other != axis && view.strides[other] <= view.strides[axis]) {
        reach += (view.sizes[other] - 1) * view.strides[other];
      }
    }
    if (view.sizes[axis] > 1 && view.strides[axis] <= reach) return true;
  }
  return false;
}

}  // namespace

Checker::Checker(const char* operation, const ContextState& context)
    : operation_(operation), context_(context.context().get()), addressable_bytes_(addressable_bytes(context.info())) {
  constexpr std::size_t usual_views = 9;
  extents_.reserve(usual_views);
}

void Checker::shape(const Name& name, const View& view, std::initializer_list<Index> expected) const {
  if (!view.present()) fail(name, "is absent, but required");
  if (view.rank != std::ssize(expected)) fail(name, "has {} axes, not {}", view.rank, expected.size());
  for (int axis = 0; axis < view.rank; ++axis) {
    const Index size = view.sizes[axis];
    const Index wanted = expected.begin()[axis];
    if (size < 0 || size > max_axis_size) {
      fail(name, "has shape [{}]; each size must be 0 to {}", fmt::join(sizes_of(view), ", "), max_axis_size);
    }
    if (wanted != any_size && size != wanted) {
      fail(name, "has shape [{}]; axis {} must have size {}", fmt::join(sizes_of(view), ", "), axis, wanted);
    }
  }
}

void Checker::same_shape(const Name& name, const View& view, const Name& other_name, const View& other) const {
  const auto sizes = sizes_of(view);
  const auto other_sizes = sizes_of(other);
  if (!std::equal(sizes.begin(), sizes.end(), other_sizes.begin(), other_sizes.end())) {
    fail(name, "has shape [{}], not that of {}, [{}]", fmt::join(sizes, ", "), other_name.text(),
         fmt::join(other_sizes, ", "));
  }
}

void Checker::type(const Name& name, const View& view, std::initializer_list<DataType> allowed) const {
  if (std::find(allowed.begin(), allowed.end(), view.type) != allowed.end()) return;
  std::vector<std::string_view> names;
  for (const DataType one : allowed) names.push_back(to_string(one));
  names.erase(std::unique(names.begin(), names.end()), names.end());
  fail(name, "is {}, not {}", to_string(view.type), fmt::join(names, " or "));
}

void Checker::unit_last_stride(const Name& name, const View& view) const {
  const int last = view.rank - 1;
  if (view.sizes[last] > 1 && view.strides[last] != 1 && !is_empty(view)) {
    fail(name, "has stride {} along its last axis, not 1", view.strides[last]);
  }
}

void Checker::dense(const Name& name, const View& view) const {
  Index stride = 1;
  for (int axis = view.rank - 1; axis >= 0 && !is_empty(view); stride *= view.sizes[axis--]) {
    if (view.sizes[axis] > 1 && view.strides[axis] != stride) {
      fail(name, "has stride {} along axis {}, not the dense {}", view.strides[axis], axis, stride);
    }
  }
}

void Checker::dense_input(const Name& name, const View& view, std::initializer_list<Index> expected,
                          std::optional<DataType> element_type) {
  shape(name, view, expected);
  element_type ? type(name, view, {*element_type}) : floating(name, view);
  dense(name, view);
  reads(name, view);
}

void Checker::dense_output(const Name& name, const View& view, std::initializer_list<Index> expected,
                           DataType element_type) {
  shape(name, view, expected);
  type(name, view, {element_type});
  dense(name, view);
  writes(name, view);
}

void Checker::belongs(const Name& name, const Context& context) const {
  if (context.state()->context().get() != context_) fail(name, "belongs to another OpenCL context than the stream");
}

void Checker::optional_vector(const Name& name, const View& view, DataType element_type, Index size) {
  if (view.present()) dense_input(name, view, {size}, element_type);
}

const Checker::BufferFacts& Checker::facts_of(const Name& name, cl_mem buffer) {
  for (const BufferFacts& facts : recent_) {
    if (facts.buffer == buffer) return facts;
  }
  if (memory_info<cl_context>(buffer, CL_MEM_CONTEXT) != context_) fail(name, "is in a buffer of another context");
  BufferFacts facts{buffer, buffer, 0, static_cast<Index>(memory_info<std::size_t>(buffer, CL_MEM_SIZE)),
                    memory_info<cl_mem_flags>(buffer, CL_MEM_FLAGS)};
  if (auto* const parent = memory_info<cl_mem>(buffer, CL_MEM_ASSOCIATED_MEMOBJECT)) {
    facts.root = parent;
    facts.start = static_cast<Index>(memory_info<std::size_t>(buffer, CL_MEM_OFFSET));
  }
  constexpr std::uintptr_t widest_vector = 64;
  const bool wraps = (facts.flags & CL_MEM_USE_HOST_PTR) != 0;
  buffers_aligned_ &=
      (wraps ? memory_info<std::uintptr_t>(buffer, CL_MEM_HOST_PTR) | facts.start : facts.start) % widest_vector == 0;
  return recent_[next_recent_++ % recent_.size()] = facts;
}

void Checker::add(const Name& name, const View& view, bool written) {
  if (!view.present()) return;
  if (view.rank > View::max_rank) fail(name, "has {} axes, more than {}", view.rank, View::max_rank);
  if (view.offset < 0) fail(name, "has offset {}, less than 0", view.offset);
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.sizes[axis] < 0 || view.strides[axis] < 0) {
      fail(name, "has size {} and stride {} along axis {}; neither may be negative", view.sizes[axis],
           view.strides[axis], axis);
    }
  }
  if (is_empty(view)) return;
  if (view.buffer == nullptr) fail(name, "has elements, but its buffer is null");

  const BufferFacts& facts = facts_of(name, view.buffer);
  const Index size = size_of(view.type);
  const Index end = end_of(view);
  if (end < 0 || end > facts.bytes / size) {
    fail(name, "reaches {} elements into its buffer, which holds {}", end < 0 ? "over 2^63" : std::to_string(end),
         facts.bytes / size);
  }
  if (end * size > addressable_bytes_) {
    fail(name, "reaches {} bytes into its buffer, and the device addresses {}", end * size, addressable_bytes_);
  }
  if ((facts.flags & (written ? CL_MEM_READ_ONLY : CL_MEM_WRITE_ONLY)) != 0) {
    fail(name, "is in a {} buffer", written ? "read-only" : "write-only");
  }
  if (written && overlaps_itself(view)) {
    fail(name, "has strides [{}], so its elements overlap", fmt::join(std::span(view.strides.data(), view.rank), ", "));
  }
  extents_.push_back({facts.root, facts.start + view.offset * size, facts.start + end * size, &view, name, written});
}

void Checker::reads_or_is(const Name& name, const View& view, const View& output) {
  const std::size_t before = extents_.size();
  reads(name, view);
  if (extents_.size() > before && same_elements(view, output)) extents_.pop_back();
}

void Checker::check_overlaps() {
  if (const auto found = find_overlap(extents_)) fail(found->written, "overlaps {}", found->other.text());
}

}  // namespace gatefold::detail
