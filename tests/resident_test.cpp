// The drivers that keep weights on the chip, at the sizes they are for.
#include "support/gru_checks.hpp"

namespace gatefold::test {
namespace {

const Preference resident{.strategy = Strategy::resident};

GruCase realistic(GruCase problem) {
  problem.placement = Placement::dense;
  problem.distinct_rows = 5;
  return problem;
}

struct Conditions {
  bool may_not_fit = false;  ///< Otherwise the problem fits any device that has the strategy.
  bool with_nans = false;
};

void check_team(Stream& stream, const GruCase& problem, const Preference& prefer, Conditions conditions = {}) {
  Stream impatient(context_with_wait_limit("0"));
  GruTester tester(stream, realistic(problem));
  GruTester timed_out(impatient, realistic(problem));
  if (conditions.with_nans) {
    plant_nans(tester);
    plant_nans(timed_out);
  }
  conditions.may_not_fit ? check_gru(tester, prefer) : check(tester, prefer);
  require_same_bits(tester, prefer, 3);
  const bool same_bits = timed_out.rerun(prefer) == tester.rerun(prefer);
  require_no(timed_out.fault());
  if (!same_bits) FAIL("a run whose waits ran out gave other bits\n" << timed_out.describe());
}

void check_resident(Stream& stream, const GruCase& problem, Conditions conditions = {}) {
  if (!runs_resident()) skip("the device has no resident strategy");
  check_team(stream, problem, resident, conditions);
  check_team(stream, problem, {.backend = Backend::portable, .strategy = Strategy::resident}, conditions);
}

constexpr int matrix_product = 1;

template <class Suits>
Preference best_that(Stream& stream, const GruCase& problem, Backend backend, Strategy strategy, Suits suits) {
  const Choice choice = GruTester(stream, realistic(problem)).explain({.backend = backend, .strategy = strategy});
  const auto found = std::ranges::find_if(choice.candidates, suits);
  REQUIRE(found != choice.candidates.end());
  return {.backend = backend, .config = *found};
}

Preference by_fma(Stream& stream, const GruCase& problem, Backend backend, Strategy strategy) {
  constexpr int fma_product = 3;
  return best_that(stream, problem, backend, strategy, [](const Config& c) { return c.on_chip == fma_product; });
}

const GruCase small_stack{
    .steps = 4, .batch = 3, .input = 7, .hidden = 22, .layers = 2, .in_place = true, .lengths = true};
const GruCase small_lstm{.cell = Cell::lstm,
                         .steps = 4,
                         .batch = 5,
                         .input = 6,
                         .hidden = 20,
                         .projection = 11,
                         .options = {.type = bf16, .direction = Direction::bidirectional},
                         .in_place = true,
                         .mask = true,
                         .resets = true};

void check_by_fma(Stream& stream, Backend backend) {
  skip_if_unavailable(backend);
  for (const auto& [problem, without_waits] :
       {std::pair{small_stack, Strategy::cell}, {small_lstm, Strategy::sequence}}) {
    check_team(stream, problem, by_fma(stream, problem, backend, Strategy::resident));
    check(GruTester(stream, realistic(problem)), by_fma(stream, problem, backend, without_waits));
  }
}

DEVICE_TEST_CASE("weights on the chip by fma - portable", "[core][gru][portable]") {
  check_by_fma(stream, Backend::portable);
}
DEVICE_TEST_CASE("weights on the chip by fma - nvidia-mma", "[core][gru][nvidia-mma]") {
  check_by_fma(stream, Backend::nvidia_mma);
}
DEVICE_TEST_CASE("weights on the chip by fma - intel-subgroup", "[core][gru][intel-subgroup]") {
  check_by_fma(stream, Backend::intel_subgroup);
}

DEVICE_TEST_CASE("weights on the chip by XMX, for each height of a band", "[gru][xmx-on-chip][intel-xmx]") {
  skip_if_unavailable(Backend::intel_xmx);
  const auto in_bands_of = [&](const GruCase& problem, Strategy strategy, int rows) {
    const auto suits = [&](const Config& config) { return config.on_chip == matrix_product && config.tile_k == rows; };
    return best_that(stream, problem, Backend::intel_xmx, strategy, suits);
  };
  GruCase stack = small_stack;
  stack.batch = 5;
  stack.hidden = 39;
  stack.options.type = f16;
  check_team(stream, stack, in_bands_of(stack, Strategy::resident, 2), {.with_nans = true});
  check(GruTester(stream, realistic(stack)), in_bands_of(stack, Strategy::cell, 1));
  const GruCase rnn{.cell = Cell::rnn, .steps = 3, .batch = 11, .input = 20, .hidden = 24, .options = {.type = bf16}};
  for (const int rows : {4, 8}) check(GruTester(stream, realistic(rnn)), in_bands_of(rnn, Strategy::sequence, rows));
  GruCase two_phases = stack;
  two_phases.layers = 1;
  two_phases.options.linear_before_reset = false;
  check(GruTester(stream, realistic(two_phases)), in_bands_of(two_phases, Strategy::cell, 1));
}

DEVICE_TEST_CASE("weights on the chip by tensor cores, for few rows, in bands and with the input last",
                 "[gru][resident][nvidia-mma]") {
  skip_if_unavailable(Backend::nvidia_mma);
  const auto check_with = [&](const GruCase& problem, int Config::*field, int value) {
    const auto suits = [&](const Config& config) { return config.on_chip == matrix_product && config.*field == value; };
    check_team(stream, problem, best_that(stream, problem, Backend::nvidia_mma, Strategy::resident, suits));
  };
  GruCase lstm = small_lstm;
  lstm.batch = 27;
  lstm.hidden = 150;
  lstm.projection = 70;
  check_with(lstm, &Config::sub_groups_m, 4);
  for (const int rows : {1, 2, 4}) check_with(lstm, &Config::tile_m, rows);
  lstm.options.direction = Direction::forward;
  lstm.layers = 3;
  check_with(lstm, &Config::stages, 1);
  check_with(small_stack, &Config::stages, 1);
}

DEVICE_TEST_CASE("no work-group waits when the limit is off", "[gru]") {
  Stream patient(context_with_wait_limit("off"));
  GruTester tester(patient, realistic({.steps = 30, .batch = 2, .input = 64, .hidden = 256}));
  const Preference portable{.backend = Backend::portable};
  REQUIRE(tester.explain(portable).config.strategy != Strategy::resident);
  require_refusal(tester, "resident",
                  [&] { tester.enqueue({.prefer = {.backend = Backend::portable, .strategy = Strategy::resident}}); });
  if (patient.context().device().is_gpu) check(tester, portable);
}

// The heuristic takes few of the divisions, and `tune` may take any.
DEVICE_TEST_CASE("divisions of a cell drawn at random", "[gru][resident]") {
  if (!runs_resident()) skip("the device has no resident strategy");
  const GruCase problems[]{
      {.steps = 4, .batch = 27, .input = 50, .hidden = 681, .options = {.type = f16}},
      {.cell = Cell::lstm, .steps = 4, .batch = 9, .input = 33, .hidden = 119, .layers = 2, .lengths = true}};
  Random random(7);
  for (const GruCase& problem : problems) {
    GruTester tester(stream, realistic(problem));
    std::vector<Config> configs = tester.explain({}).candidates;
    std::erase_if(configs, [](const Config& config) { return config.on_chip == 0; });
    for (int i = 0; i < 8; ++i) {
      check(GruTester(stream, realistic(problem)), {.config = random.pick(configs)});
    }
  }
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

// Weights that do not fit on the chip are taken in another order at odd steps, but not those of a partial block.
DEVICE_TEST_CASE("resident gru whose weights are larger than the chip", "[gru][resident]") {
  if (!runs_resident()) skip("the device has no resident strategy");
  GruTester tester(stream, realistic({.steps = 3, .batch = 5, .input = 64, .hidden = 2800, .options = {.type = bf16}}));
  check_gru(tester, resident);
}

DEVICE_TEST_CASE("resident lstm and rnn", "[rnn][resident]") {
  const RecurrentOptions options{.type = bf16, .direction = Direction::bidirectional};
  check_resident(stream, {.cell = Cell::lstm,
                          .steps = 15,
                          .batch = 9,
                          .input = 80,
                          .hidden = 300,
                          .layers = 2,
                          .in_place = true,
                          .mask = true,
                          .resets = true});
  check_resident(stream, {.cell = Cell::lstm,
                          .steps = 15,
                          .batch = 16,
                          .input = 96,
                          .hidden = 512,
                          .projection = 200,
                          .options = options,
                          .lengths = true});
  check_resident(
      stream,
      {.cell = Cell::rnn, .steps = 15, .batch = 20, .input = 64, .hidden = 400, .layers = 2, .options = {.type = f16}});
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
