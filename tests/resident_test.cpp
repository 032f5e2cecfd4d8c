// The GRU strategies that keep weights on the chip, at the sizes they are for.
#include <cstdlib>

#include "support/gru_checks.hpp"

namespace gatefold::test {
namespace {

const Preference resident{.strategy = Strategy::resident};

/// Every wait between its work-groups runs out at once.
Context impatient_context() {
  setenv("GATEFOLD_WAIT_LIMIT", "0", 1);
  Context context;
  unsetenv("GATEFOLD_WAIT_LIMIT");
  return context;
}

GruCase realistic(GruCase problem) {
  problem.placement = Placement::dense;
  problem.distinct_rows = 5;
  return problem;
}

struct Conditions {
  bool may_not_fit = false;  ///< Otherwise the problem fits any device that has the strategy.
  bool with_nans = false;
};

void check_resident(Stream& stream, const GruCase& problem, Conditions conditions = {}) {
  if (!runs_resident()) skip("the device has no resident strategy");
  Stream impatient(impatient_context());
  GruTester tester(stream, realistic(problem));
  GruTester timed_out(impatient, realistic(problem));
  if (conditions.with_nans) {
    plant_nans(tester);
    plant_nans(timed_out);
  }
  conditions.may_not_fit ? check_gru(tester, resident) : check(tester, resident);
  require_same_bits(tester, resident, 3);
  const bool same_bits = timed_out.rerun(resident) == tester.rerun(resident);
  require_no(timed_out.fault());
  if (!same_bits) FAIL("a run whose waits ran out gave other bits\n" << timed_out.describe());
}

DEVICE_TEST_CASE("resident gru with small hidden sizes", "[gru][resident]") {
  check_resident(stream, {.steps = 40, .batch = 1, .input = 8, .hidden = 8, .options = {.type = f16}});
  check_resident(stream, {.steps = 20, .batch = 256, .input = 40, .hidden = 64, .options = {.type = bf16}});
  check_resident(stream, {.steps = 20, .batch = 17, .input = 42, .hidden = 96, .in_place = true, .lengths = true});
}

DEVICE_TEST_CASE("resident gru with middling hidden sizes", "[gru][resident]") {
  check_resident(stream, {.steps = 12, .batch = 256, .input = 256, .hidden = 256, .options = {.type = bf16}});
  check_resident(stream,
                 {.steps = 25, .batch = 16, .input = 512, .hidden = 512, .options = {.type = f16}, .in_place = true});
}

DEVICE_TEST_CASE("resident gru in f32", "[gru][resident]") {
  check_resident(stream, {.steps = 12, .batch = 33, .input = 77, .hidden = 333});
  check_resident(stream, {.steps = 6, .batch = 8, .input = 128, .hidden = 1024}, {.may_not_fit = true});
}

DEVICE_TEST_CASE("resident gru with hidden size 1024", "[gru][resident]") {
  for (const std::int64_t batch : {1, 64}) {
    check_resident(stream, {.steps = 6, .batch = batch, .input = 256, .hidden = 1024, .options = {.type = bf16}},
                   {.may_not_fit = true});
  }
}

DEVICE_TEST_CASE("resident gru stacks", "[gru][resident]") {
  check_resident(stream, {.steps = 15,
                          .batch = 20,
                          .input = 80,
                          .hidden = 256,
                          .layers = 3,
                          .options = {.type = f16},
                          .in_place = true,
                          .lengths = true});
  check_resident(stream, {.steps = 1,
                          .batch = 4,
                          .input = 80,
                          .hidden = 256,
                          .layers = 3,
                          .options = {.type = f16},
                          .in_place = true,
                          .state_rows = true,
                          .as_step = true});
}

DEVICE_TEST_CASE("resident gru in both directions", "[gru][resident]") {
  for (const Merge merge : {Merge::concat, Merge::sum}) {
    const GruOptions options{.type = f16, .direction = Direction::bidirectional, .merge = merge};
    check_resident(stream, {.steps = 15,
                            .batch = 40,
                            .input = 161,
                            .hidden = 200,
                            .layers = 2,
                            .options = options,
                            .batch_major = true,
                            .lengths = true});
  }
}

DEVICE_TEST_CASE("resident gru reset-before", "[gru][resident]") {
  const GruOptions options{.type = f16, .linear_before_reset = false};
  check_resident(stream, {.steps = 15,
                          .batch = 24,
                          .input = 64,
                          .hidden = 384,
                          .layers = 2,
                          .options = options,
                          .lengths = true,
                          .attention = f32});
}

DEVICE_TEST_CASE("resident gru over thousands of steps", "[gru][resident]") {
  check_resident(stream, {.steps = 5000,
                          .batch = 2,
                          .input = 8,
                          .hidden = 72,
                          .layers = 2,
                          .options = {.type = f16},
                          .in_place = true,
                          .lengths = true});
}

DEVICE_TEST_CASE("resident gru does not stall on NaN with every bit set", "[gru][resident]") {
  for (const DataType type : floating_types) {
    const State state = type == f16 ? State::in_data_type : State::in_f32;
    check_resident(stream,
                   {.steps = 10,
                    .batch = 5,
                    .input = 32,
                    .hidden = 256,
                    .layers = 2,
                    .options = {.type = type},
                    .h0 = state,
                    .h_n = state},
                   {.with_nans = true});
  }
}

DEVICE_TEST_CASE("gru as the dispatcher chooses for streaming and mid-sized models", "[gru]") {
  const GruCase problems[]{
      {.steps = 300, .batch = 1, .input = 1, .hidden = 32},
      {.steps = 1, .batch = 1, .input = 42, .hidden = 96, .layers = 3, .in_place = true, .as_step = true},
      {.steps = 8, .batch = 16, .input = 256, .hidden = 512, .options = {.type = bf16}},
      {.steps = 2, .batch = 512, .input = 384, .hidden = 704, .layers = 3, .options = {.type = bf16}}};
  for (const GruCase& problem : problems) check(GruTester(stream, realistic(problem)));
}

}  // namespace
}  // namespace gatefold::test
