#include "support/gru_checks.hpp"

#include <cstdlib>

namespace gatefold::test {
namespace {

void skip_if_refused(RecurrentTester& tester, const Preference& prefer) {
  if (prefer.strategy != Strategy::resident) return;
  try {
    tester.explain(prefer);
  } catch (const InvalidArgument& error) {
    REQUIRE_THAT(error.what(), ContainsSubstring("resident"));
    skip(error.what());
  }
}

}  // namespace

Context context_with_wait_limit(const char* limit) {
  setenv("GATEFOLD_WAIT_LIMIT", limit, 1);
  Context context;
  unsetenv("GATEFOLD_WAIT_LIMIT");
  return context;
}

void check_gru(RecurrentTester& tester, const Preference& prefer) {
  skip_if_refused(tester, prefer);
  check(tester, prefer);
}

void check_gru(Stream& stream, const RecurrentCase& problem, const Preference& prefer) {
  RecurrentTester tester(stream, problem);
  check_gru(tester, prefer);
}

Preference pin_gru(Stream& stream, const RecurrentCase& problem, const Preference& prefer) {
  RecurrentTester tester(stream, problem);
  skip_if_refused(tester, prefer);
  return tester.pin(prefer);
}

void check_gru(Stream& stream, const RecurrentCase& problem, const Preference& pinned, const Preference& otherwise) {
  RecurrentTester tester(stream, problem);
  check_gru(tester, accepts(tester, pinned) ? pinned : otherwise);
}

void check_cell_tile_edges(Stream& stream, Cell cell, DataType type, const Preference& prefer) {
  RecurrentCase problem =
      RecurrentCase{.cell = cell, .steps = 3, .batch = 40, .input = 40, .hidden = 72}.with_type(type);
  const Preference pinned = pin_gru(stream, problem, prefer);
  const auto batches = sizes_around(pinned.config->tile_m);
  const auto units = sizes_around(std::max(pinned.config->tile_n / gates_of(cell), 1));
  const auto depths = sizes_around(pinned.config->tile_k);
  problem.distinct_rows = 11;
  for (const std::int64_t batch : batches) {
    problem.batch = batch;
    for (const Placement placement : all_placements) {
      problem.placement = placement;
      check_gru(stream, problem, pinned, prefer);
    }
  }
  for (std::size_t i = 0; i < units.size(); ++i) {
    problem.batch = batches[(i + 3) % batches.size()];
    problem.input = depths[(i + 1) % depths.size()];
    problem.hidden = units[i];
    problem.placement = i % 2 == 0 ? Placement::aligned : Placement::odd;
    check_gru(stream, problem, pinned, prefer);
  }
}

void check_paths(Stream& stream, RecurrentCase problem, const Preference& prefer) {
  for (const DataType type : path_types(prefer)) {
    for (const Placement placement : {Placement::odd, Placement::aligned}) {
      problem.placement = placement;
      problem.batch_major = placement == Placement::aligned;
      check_gru(stream, problem.with_type(type), prefer);
    }
  }
}

}  // namespace gatefold::test
