// The bytes that a call's arguments span, and whether a written one shares any with another.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gatefold/view.hpp"
#include "integers.hpp"

namespace gatefold::detail {

/// `b`, `down.scales`, `inputs[3]` or `groups[3].b`. It is put together only for an error.
struct Name {
  const char* stem;
  Index index = -1;
  const char* member = "";

  Name(const char* text) : stem(text) {}
  Name(const char* list, Index position, const char* field = "") : stem(list), index(position), member(field) {}
  [[nodiscard]] std::string text() const;
};

/// Where a view that has elements lies.
struct Extent {
  cl_mem root;       ///< Its buffer, or that buffer's parent.
  Index start, end;  ///< Bytes into the root.
  const View* view;
  Name name;
  bool written;
  Index low = 0, high = 0;  ///< Working space of `find_overlap`.
};

struct Overlap {
  Name written;
  Name other;
};

/// Views whose ranges meet count as apart only if they take different parts of a common stride.
/// Reorders `extents`, and drops some.
std::optional<Overlap> find_overlap(std::vector<Extent>& extents);

}  // namespace gatefold::detail
