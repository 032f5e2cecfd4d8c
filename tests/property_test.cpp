// Random problems under random members of `Choice::candidates`.
//
// GATEFOLD_TEST_CASES is the number of problems in each test case, and GATEFOLD_TEST_SEED picks them.
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {
namespace {

constexpr std::int64_t problems_per_config = 20;

/// Makes problems that differ only in what a program does not depend on. The first is drawn without a configuration.
using Family = std::function<std::unique_ptr<Tester>(const Config* config)>;

void check_property(const Preference& prefer, const std::function<Family(Random&)>& draw_family) {
  const std::int64_t seed = setting("GATEFOLD_TEST_SEED", 1);
  Random random(seed * 100 + (prefer.backend ? static_cast<int>(*prefer.backend) * 10 : 0) +
                (prefer.strategy ? static_cast<int>(*prefer.strategy) : 0));
  INFO("GATEFOLD_TEST_SEED=" << seed);
  const std::int64_t wanted = setting("GATEFOLD_TEST_CASES", (full_run() ? 2 : 1) * problems_per_config);
  for (std::int64_t done = 0, refused = 0; done < wanted;) {
    const Family family = draw_family(random);
    const auto first = family(nullptr);
    if (prefer.strategy == Strategy::resident && !accepts(*first, prefer)) {
      if (++refused > 20 && done == 0) skip("resident refused every problem on this back end");
      continue;
    }
    Preference forced = prefer;
    const std::vector<Config> candidates = first->explain(prefer).candidates;
    REQUIRE_FALSE(candidates.empty());
    forced.config = random.pick(candidates);
    check(*first, forced);
    ++done;
    for (std::int64_t i = 1; i < problems_per_config && done < wanted; ++i) {
      const auto tester = family(&*forced.config);
      if (!accepts(*tester, forced)) continue;
      check(*tester, forced);
      ++done;
    }
  }
}

/// Small, next to a multiple of the tile, or anything up to `limit`.
std::int64_t draw_size(Random& random, const Config* config, int Config::*tile, std::int64_t limit) {
  if (config == nullptr) return random.between(1, random.one_in(3) ? 20 : limit);
  if (random.one_in(6)) return random.between(0, 3);
  if (random.one_in(2)) return random.between(1, 2) * (config->*tile) + random.between(-1, 1);
  return random.between(1, limit);
}

template <class Value>
std::optional<Value> maybe(Random& random, Value value) {
  return random.one_in(2) ? std::optional(value) : std::nullopt;
}

GemmFormat draw_format(Random& random) {
  return {.type = random.pick(floating_types),
          .output = maybe(random, random.pick(floating_types)),
          .transpose_a = random.one_in(3),
          .transpose_b = random.one_in(2),
          .placement = random.pick({Placement::aligned, Placement::aligned, Placement::odd, Placement::dense}),
          .c = random.pick({Addend::absent, Addend::separate, Addend::in_place, Addend::unread})};
}

BACKEND_TEST_CASE("listed gemm property", "[gemm][property]") {
  check_property(prefer, [&](Random& random) -> Family {
    return [&, format = draw_format(random)](const Config* config) mutable {
      std::vector<GemmSize> sizes(random.between(1, 4));
      const bool deep = random.one_in(4);
      for (GemmSize& size : sizes) {
        size = {draw_size(random, config, &Config::tile_m, deep ? 20 : 300),
                draw_size(random, config, &Config::tile_n, deep ? 40 : 300),
                draw_size(random, config, &Config::tile_k, deep ? 3000 : 200)};
      }
      format.seed = random.seed();
      return std::make_unique<ListedTester>(stream, sizes, format, random.between(1, 4));
    };
  });
}

BACKEND_TEST_CASE("ragged gemm property", "[gemm][ragged][property]") {
  check_property(prefer, [&](Random& random) -> Family {
    GemmFormat format = draw_format(random);
    const Fusions fusions{
        .bias = maybe(random, random.pick(floating_types)),
        .activation = random.pick({Activation::none, Activation::relu, Activation::gelu, Activation::sigmoid,
                                   Activation::tanh, Activation::silu, Activation::swiglu}),
        .gather = random.one_in(2),
        .scatter = random.one_in(2),
        .row_scale = random.one_in(2),
        .zero_tail = random.one_in(2)};
    const bool swiglu = fusions.activation == Activation::swiglu;
    if (format.c == Addend::in_place && (swiglu || fusions.scatter)) format.c = Addend::separate;
    return [&, format, fusions, swiglu](const Config* config) mutable {
      const bool deep = random.one_in(4);
      RaggedSize size{
          std::vector<std::int64_t>(random.between(1, 6)), draw_size(random, config, &Config::tile_n, deep ? 40 : 300),
          draw_size(random, config, &Config::tile_k, deep ? 3000 : 200), random.one_in(2) ? 0 : random.between(1, 150)};
      for (std::int64_t& rows : size.group_rows) rows = draw_size(random, config, &Config::tile_m, deep ? 20 : 200);
      if (swiglu) size.n += size.n % 2;
      format.seed = random.seed();
      return std::make_unique<RaggedTester>(stream, size, format, fusions);
    };
  });
}

/// Gates stay in [0, 1], so that the state forgets its errors.
RecurrentCase draw_model(Random& random, Cell cell) {
  RecurrentCase model{
      .cell = cell,
      .input = draw_size(random, nullptr, nullptr, 150),
      .hidden = draw_size(random, nullptr, nullptr, 150),
      .layers = static_cast<int>(random.between(1, 3)),
      .options = {.type = random.pick(floating_types),
                  .layout = random.pick(
                      {WeightLayout::pytorch, WeightLayout::onnx, WeightLayout::keras, WeightLayout::onednn}),
                  .direction = random.pick({Direction::forward, Direction::reverse, Direction::bidirectional}),
                  .linear_before_reset = !random.one_in(3),
                  .gate_activation = {random.one_in(4) ? Activation::hard_sigmoid : Activation::sigmoid},
                  .activation = {random.one_in(4) ? Activation::relu : Activation::tanh},
                  .clip = random.one_in(4) ? std::optional(0.8F) : std::nullopt},
      .bias = random.one_in(5) ? BiasForm::absent : BiasForm::usual,
      .placement = random.pick(all_placements),
      .batch_major = random.one_in(2),
      .y = !random.one_in(5),
      .h0 = random.pick({State::absent, State::in_f32, State::in_data_type}),
      .h_n = random.pick({State::absent, State::in_f32, State::in_data_type}),
      .lengths = random.one_in(2),
      .attention = random.one_in(4) ? std::optional(random.pick(floating_types)) : std::nullopt,
      .state_rows = random.one_in(4),
      .mask = random.one_in(3),
      .resets = random.one_in(3),
      .distinct_rows = 11};
  if (cell != Cell::gru) {
    model.options.linear_before_reset.reset();
    model.attention.reset();
  }
  if (cell == Cell::rnn) model.options.gate_activation = {};
  if (cell == Cell::lstm) {
    model.peepholes = model.options.layout == WeightLayout::onnx && random.one_in(2);
    model.projection = random.one_in(2) ? random.between(1, model.hidden) : 0;
    model.c0 = random.pick({State::absent, State::in_f32, State::in_data_type});
    model.c_n = random.pick({State::absent, State::in_f32, State::in_data_type});
  }
  if (model.options.direction == Direction::bidirectional && random.one_in(2)) model.options.merge = Merge::sum;
  if (model.options.linear_before_reset == false && model.options.layout == WeightLayout::keras &&
      model.bias == BiasForm::usual)
    model.bias = BiasForm::input_only;
  if (model.options.merge == Merge::sum && model.options.layout == WeightLayout::onednn) model.layers = 1;
  if (!model.y && model.h_n == State::absent) model.h_n = State::in_f32;
  model.in_place = model.h0 != State::absent && random.one_in(2);
  return model;
}

void check_cell_property(Stream& stream, Cell cell, const Preference& prefer) {
  check_property(prefer, [&](Random& random) -> Family {
    return [&, problem = draw_model(random, cell)](const Config* config) mutable {
      problem.steps = random.between(config == nullptr ? 1 : 0, 9);
      problem.batch = draw_size(random, config, &Config::tile_m, 150);
      if (config != nullptr && config->on_chip == 0) {
        problem.input = random.between(1, 150);
        problem.hidden = random.between(1, 150);
        if (problem.projection > 0) problem.projection = random.between(1, problem.hidden);
      }
      problem.as_step = problem.steps == 1 && !problem.lengths;
      problem.seed = random.seed();
      return std::make_unique<RecurrentTester>(stream, problem);
    };
  });
}

STRATEGY_TEST_CASE("gru property", "[gru][property]") { check_cell_property(stream, Cell::gru, prefer); }

STRATEGY_TEST_CASE("lstm property", "[rnn][lstm][property]") { check_cell_property(stream, Cell::lstm, prefer); }

STRATEGY_TEST_CASE("rnn property", "[rnn][property]") { check_cell_property(stream, Cell::rnn, prefer); }

DEVICE_TEST_CASE("sum property", "[sum][property]") {
  check_property(prefer, [&](Random& random) -> Family {
    SumCase problem{.shape = Shape(random.between(1, 3)),
                    .inputs = static_cast<std::size_t>(random.between(1, random.one_in(2) ? 8 : 80)),
                    .types = {random.pick(floating_types), random.pick(floating_types)},
                    .output = random.pick(floating_types),
                    .placements = {random.pick(all_placements), random.pick(all_placements)},
                    .scaled = random.one_in(2)};
    problem.some_transposed = problem.shape.size() > 1 && random.one_in(3);
    problem.in_place =
        maybe(random, static_cast<std::size_t>(random.between(0, static_cast<std::int64_t>(problem.inputs) - 1)));
    return [&, problem](const Config* config) mutable {
      for (std::int64_t& size : problem.shape) size = random.between(2, 5);
      problem.shape.back() = draw_size(random, config, &Config::tile_n, 2000);
      problem.seed = random.seed();
      return std::make_unique<SumTester>(stream, problem);
    };
  });
}

}  // namespace
}  // namespace gatefold::test
