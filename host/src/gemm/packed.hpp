// Stored weights on their way to a B that the kernels read.
#pragma once

#include "backend/backends.hpp"
#include "dispatch/checker.hpp"
#include "gatefold/packed.hpp"
#include "runtime/submission.hpp"

namespace gatefold::detail {

/// What a `StoredMatrix` holds, apart from where.
struct MatrixForm {
  WeightFormat format = WeightFormat::dense;
  Index groups = 0, rows = 0, depth = 0;
  std::optional<DataType> type{};  ///< Of dense values, or of floating scales.
  int group_depth = 0;             ///< Weights that share a scale of int4's.
  bool has_zeros = false;

  bool operator==(const MatrixForm&) const = default;
};

Packing packing_of(const MatrixForm& form);

MatrixForm check_stored(Checker& checker, const char* name, const StoredMatrix& stored);

/// Refuses `found` unless it is as `wanted` but for its groups, and those fit from `first_group` on.
void check_fits(const Checker& checker, const char* name, const MatrixForm& found, const MatrixForm& wanted,
                Index first_group);

struct PackedState {
  /// All zeros.
  PackedState(Submission& submission, const MatrixForm& matrix_form);

  /// Every `row_step`-th row of `stored` from `first_row` on becomes a column, from `first_column` on.
  struct Rows {
    int first_row = 0, row_step = 1;
    Index first_column = 0;
  };
  void fill(Submission& submission, const StoredMatrix& stored, Index first_group, Rows rows, bool aligned) const;

  /// Makes it the B of `operands`.
  void describe(Operands& operands) const;

  MatrixForm form;
  Context context;
  Packing packing;
  Index bytes = 0;
  cl::Buffer buffer;
  /// [G, K, N]. If quantised it is of bytes, and its last stride is that of a panel.
  View view;
};

/// Converts `from` to the type of `to`.
void copy_view(Submission& submission, const View& from, const View& to, bool aligned);

/// Every `step`-th position of the second axis, from `first` on.
View every_nth(View view, Index first, Index step);

}  // namespace gatefold::detail
