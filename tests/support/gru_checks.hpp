// `check` for a recurrent layer under a strategy that may not hold the problem.
#pragma once

#include "support/checks.hpp"
#include "support/gru_tester.hpp"

namespace gatefold::test {

/// A new context, made with GATEFOLD_WAIT_LIMIT set.
Context context_with_wait_limit(const char* limit);

/// Skips the test case if `resident` is preferred and refuses the problem by name. No other strategy may refuse.
void check_gru(RecurrentTester& tester, const Preference& prefer);
void check_gru(Stream& stream, const RecurrentCase& problem, const Preference& prefer);

/// `Tester::pin`, which skips as `check_gru` does.
Preference pin_gru(Stream& stream, const RecurrentCase& problem, const Preference& prefer);

/// Under `pinned` if that can run the problem, since weights on the chip or aligned loads tie it to some problems only.
void check_gru(Stream& stream, const RecurrentCase& problem, const Preference& pinned, const Preference& otherwise);

/// One configuration, on batches, widths and depths around its tile.
void check_cell_tile_edges(Stream& stream, Cell cell, DataType type, const Preference& prefer);

/// Unaligned and time-major, then aligned and batch-major, in each type that the back end multiplies differently.
void check_paths(Stream& stream, RecurrentCase problem, const Preference& prefer);

}  // namespace gatefold::test
