// Checks a call's views before anything is enqueued.
#pragma once

#include <initializer_list>
#include <vector>

#include "dispatch/extents.hpp"
#include "refuse.hpp"
#include "runtime/context_state.hpp"

namespace gatefold::detail {

/// The largest size of an axis. It leaves room to round up to a tile in 32 bits.
constexpr Index max_axis_size = (Index{1} << 31) - (Index{1} << 16) - 1;

/// In an expected shape, an axis of any size up to `max_axis_size`.
constexpr Index any_size = -1;

class Checker {
 public:
  Checker(const char* operation, const ContextState& context);

  template <class... Values>
  [[noreturn]] void fail(const Name& name, fmt::format_string<Values...> rule, Values&&... values) const {
    refuse("{}: {} {}", operation_, name.text(), fmt::format(rule, std::forward<Values>(values)...));
  }

  /// The view is present, and has this shape.
  void shape(const Name& name, const View& view, std::initializer_list<Index> expected) const;
  void same_shape(const Name& name, const View& view, const Name& other_name, const View& other) const;
  void type(const Name& name, const View& view, std::initializer_list<DataType> allowed) const;
  void floating(const Name& name, const View& view) const {
    type(name, view, {DataType::f32, DataType::f16, DataType::bf16});
  }
  void unit_last_stride(const Name& name, const View& view) const;
  void dense(const Name& name, const View& view) const;
  /// If present, a dense vector that the call reads.
  void optional_vector(const Name& name, const View& view, DataType element_type, Index size);

  /// A dense view that the call reads, of this type or else of any floating one; and one that it writes.
  void dense_input(const Name& name, const View& view, std::initializer_list<Index> expected,
                   std::optional<DataType> element_type = {});
  void dense_output(const Name& name, const View& view, std::initializer_list<Index> expected, DataType element_type);
  /// Packed weights were made in this context.
  void belongs(const Name& name, const Context& context) const;

  /// The view lies in a buffer of this context that allows the access. Absent views pass.
  void reads(const Name& name, const View& view) { add(name, view, false); }
  void writes(const Name& name, const View& view) { add(name, view, true); }
  /// The same for an input that may be exactly `output`.
  void reads_or_is(const Name& name, const View& view, const View& output);

  /// Nothing written overlaps anything else. It comes last.
  void check_overlaps();

  /// False if some buffer is a sub-buffer or host memory at an odd address. Offsets then say nothing of alignment.
  [[nodiscard]] bool buffers_aligned() const { return buffers_aligned_; }

 private:
  struct BufferFacts {
    cl_mem buffer = nullptr;
    cl_mem root = nullptr;  ///< Its parent, if it is a sub-buffer.
    Index start = 0;        ///< In the root.
    Index bytes = 0;
    cl_mem_flags flags = 0;
  };

  const BufferFacts& facts_of(const Name& name, cl_mem buffer);
  void add(const Name& name, const View& view, bool written);

  const char* operation_;
  cl_context context_;
  Index addressable_bytes_;
  bool buffers_aligned_ = true;
  std::array<BufferFacts, 4> recent_{};
  std::size_t next_recent_ = 0;
  std::vector<Extent> extents_;
};

}  // namespace gatefold::detail
