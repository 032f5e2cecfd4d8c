// The C API gives the C++ API's bits with every argument in use, and turns its exceptions into statuses.
#include <random>
#include <thread>

#include "catch.hpp"
#include "gatefold/gatefold.h"
#include "gatefold/gatefold.hpp"

namespace gatefold {
namespace {

constexpr float two = 2, three = 3;

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

void require_success(gatefold_status status) {
  INFO(gatefold_last_error());
  REQUIRE(status == GATEFOLD_SUCCESS);
}

void require_refusal(gatefold_status status, const std::string& message) {
  REQUIRE(status == GATEFOLD_INVALID_ARGUMENT);
  REQUIRE_THAT(gatefold_last_error(), ContainsSubstring(message));
}

/// One window on a buffer, as each API sees it.
struct Array {
  Buffer buffer;
  View view;
  gatefold_view c;
};

/// Both APIs on one queue.
class Fixture {
 protected:
  Fixture() {
    gatefold_context* adopted = nullptr;
    require_success(gatefold_context_adopt(context.get(), context.device().id, &adopted));
    c_context.reset(adopted);
    gatefold_stream* on_queue = nullptr;
    require_success(gatefold_stream_adopt(adopted, stream.get(), &on_queue));
    c_stream.reset(on_queue);
  }

  /// Dense, and one element into its buffer.
  Array floats(std::initializer_list<std::int64_t> shape) {
    View view({}, DataType::f32, shape, 1);
    std::vector<float> values(view.elements() + 1);
    for (float& value : values) value = std::uniform_real_distribution(-1.0F, 1.0F)(engine_);
    const Buffer buffer(context, std::as_bytes(std::span(values)));
    view.buffer = buffer.get();
    const auto [first, second, third] = view.sizes;
    gatefold_view c = view.rank == 1   ? gatefold_view_1d(buffer.get(), GATEFOLD_F32, first)
                      : view.rank == 2 ? gatefold_view_2d(buffer.get(), GATEFOLD_F32, first, second)
                                       : gatefold_view_3d(buffer.get(), GATEFOLD_F32, first, second, third);
    c.offset = 1;
    return {buffer, view, c};
  }

  Array integers(const std::vector<std::int32_t>& values) {
    const Buffer buffer(context, std::as_bytes(std::span(values)));
    return {buffer, View(buffer, DataType::i32, {std::ssize(values)}),
            gatefold_view_1d(buffer.get(), GATEFOLD_I32, std::ssize(values))};
  }

  /// Random codes of int4, in groups of 32 with zeros. The fixture keeps the buffers.
  std::pair<gatefold_stored_matrix, StoredMatrix> int4(std::int64_t groups, std::int64_t rows, std::int64_t depth) {
    const auto as = [](DataType type, Array array) {
      array.view.type = type;
      array.c.type = type == DataType::u8 ? GATEFOLD_U8 : GATEFOLD_I32;
      return array;
    };
    const Array values = as(DataType::i32, floats({groups, rows, depth / 8}));
    const Array scales = floats({groups, rows, depth / 32});
    const Array zeros = as(DataType::u8, floats({groups, rows, depth / 32}));
    stream.write(zeros.buffer, std::vector(zeros.view.offset + zeros.view.elements(), std::byte{5}));
    kept_.insert(kept_.end(), {values.buffer, scales.buffer, zeros.buffer});
    return {{GATEFOLD_FORMAT_INT4, values.c, scales.c, zeros.c},
            {WeightFormat::int4, values.view, scales.view, zeros.view}};
  }

  /// [rows, values.size() / rows]
  Array integers(std::int64_t rows, const std::vector<std::int32_t>& values) {
    const Buffer buffer = integers(values).buffer;
    const std::int64_t columns = std::ssize(values) / rows;
    return {buffer, View(buffer, DataType::i32, {rows, columns}),
            gatefold_view_2d(buffer.get(), GATEFOLD_I32, rows, columns)};
  }

  /// Runs each from the same contents of the outputs, which both must change in the same way.
  template <class InC, class InCpp>
  void require_same(const std::vector<Array>& outputs, const InC& in_c, const InCpp& in_cpp) {
    const auto before = contents(outputs);
    require_success(in_c());
    const auto after = contents(outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      REQUIRE(after[i] != before[i]);
      stream.write(outputs[i].buffer, std::as_bytes(std::span(before[i])));
    }
    in_cpp();
    REQUIRE(contents(outputs) == after);
  }

  [[nodiscard]] gatefold_context_info c_info() const {
    gatefold_context_info info{};
    require_success(gatefold_context_describe(c_context.get(), &info));
    return info;
  }

  Context context;
  Stream stream{context};
  Owned<gatefold_context> c_context{nullptr, gatefold_context_destroy};
  Owned<gatefold_stream> c_stream{nullptr, gatefold_stream_destroy};

 private:
  std::vector<std::vector<std::uint32_t>> contents(const std::vector<Array>& arrays) {
    std::vector<std::vector<std::uint32_t>> all;
    for (const Array& array : arrays) {
      all.emplace_back(array.view.offset + array.view.elements());
      stream.read(array.buffer, std::as_writable_bytes(std::span(all.back())));
    }
    return all;
  }

  std::mt19937 engine_{1};
  std::vector<Buffer> kept_;
};

TEST_CASE_METHOD(Fixture, "C: the sum") {
  const Array x0 = floats({3, 5}), x1 = floats({3, 5}), y = floats({3, 5});
  const std::array c_inputs{x0.c, x1.c};
  const std::array inputs{x0.view, x1.view};
  const std::array scales{2.0F, -3.0F};
  for (const std::span<const float> given : {std::span<const float>(scales), {}}) {
    const gatefold_sum_args args{c_inputs.data(), given.data(), 2, y.c};
    require_same(
        {y}, [&] { return gatefold_sum(c_stream.get(), &args, nullptr); },
        [&] {
          sum(stream, {inputs, given, y.view});
        });
  }
}

TEST_CASE_METHOD(Fixture, "C: plain and listed products") {
  const Array a = floats({3, 5}), b = floats({5, 4}), c = floats({3, 4}), d0 = floats({3, 4}), d1 = floats({3, 4});
  const std::array<gatefold_gemm_args, 2> c_groups{
      {{&two, &three, a.c, b.c, c.c, d0.c, {}, 0, {}, {}}, {nullptr, nullptr, a.c, b.c, c.c, d1.c, {}, 0, {}, {}}}};
  const std::array<Gemm, 2> groups{{{a.view, b.view, c.view, d0.view, 2, 3}, {a.view, b.view, c.view, d1.view}}};
  SECTION("plain") {
    const Array bias = floats({4});
    const gatefold_gemm_args args{&two, &three, a.c, b.c, c.c, d0.c, bias.c, GATEFOLD_ACTIVATION_TANH, {}, {}};
    require_same(
        {d0}, [&] { return gatefold_gemm(c_stream.get(), &args, nullptr); },
        [&] {
          gemm(stream, {a.view, b.view, c.view, d0.view, 2, 3, bias.view, Activation::tanh});
        });
  }
  SECTION("listed") {
    require_same(
        {d0, d1}, [&] { return gatefold_grouped_gemm(c_stream.get(), c_groups.data(), 2, nullptr); },
        [&] { grouped_gemm(stream, groups); });
  }
}

TEST_CASE_METHOD(Fixture, "C: the ragged product") {
  const Array a = floats({3, 5}), b = floats({2, 5, 4}), c = floats({4, 4}), d = floats({4, 4});
  const Array bias = floats({2, 4}), row_scale = floats({4});
  const Array offsets = integers({1, 3}), gather = integers({2, 0, 1, 1}), scatter = integers({3, 1, 0, 2});
  const gatefold_ragged_gemm_args args{&two, &three, a.c,      b.c,       offsets.c,   c.c,
                                       d.c,  bias.c, gather.c, scatter.c, row_scale.c, GATEFOLD_ACTIVATION_SILU,
                                       1,    {},     {}};
  require_same(
      {d}, [&] { return gatefold_ragged_gemm(c_stream.get(), &args, nullptr); },
      [&] {
        grouped_gemm(stream, RaggedGemm{a.view, b.view, offsets.view, c.view, d.view, bias.view, gather.view,
                                        scatter.view, row_scale.view, 2, 3, Activation::silu, false});
      });
}

TEST_CASE_METHOD(Fixture, "C: alpha and beta are 1 when left out") {
  const Buffer buffer(context, std::as_bytes(std::span<const float>(std::array{2.0F, 3.0F, 10.0F})));
  const auto element = [&](int index) {
    gatefold_view view = gatefold_view_2d(buffer.get(), GATEFOLD_F32, 1, 1);
    view.offset = index;
    return view;
  };
  const auto result = [&] {
    std::array<float, 3> values{};
    stream.read(buffer, std::as_writable_bytes(std::span(values)));
    return values[2];
  };
  gatefold_gemm_args plain{};
  gatefold_ragged_gemm_args ragged{};
  plain.a = ragged.a = element(0);
  plain.b = element(1);
  ragged.b = gatefold_view_3d(buffer.get(), GATEFOLD_F32, 1, 1, 1);
  ragged.b.offset = 1;
  plain.c = plain.d = ragged.c = ragged.d = element(2);
  require_success(gatefold_gemm(c_stream.get(), &plain, nullptr));
  CHECK(result() == 16);
  require_success(gatefold_ragged_gemm(c_stream.get(), &ragged, nullptr));
  CHECK(result() == 22);
}

TEST_CASE_METHOD(Fixture, "C: routing") {
  const Array ids = integers({1, 0, 0, 2}), weights = floats({2, 2}), row_scale = floats({4});
  const Array offsets = integers({9, 9, 9}), gather = integers({9, 9, 9, 9}), scatter = integers({9, 9, 9, 9});
  const gatefold_route_args args{
      gatefold_view_2d(ids.buffer.get(), GATEFOLD_I32, 2, 2), weights.c, offsets.c, gather.c, scatter.c, row_scale.c};
  require_same(
      {offsets, gather, scatter, row_scale}, [&] { return gatefold_route(c_stream.get(), &args, nullptr); },
      [&] {
        route(stream, {View(ids.buffer, DataType::i32, {2, 2}), weights.view, offsets.view, gather.view, scatter.view,
                       row_scale.view});
      });
}

TEST_CASE_METHOD(Fixture, "C: the product grouped over depth") {
  const Array a = floats({3, 5}), b = floats({5, 4}), c = floats({2, 3, 4}), d = floats({2, 3, 4});
  const Array offsets = integers({1, 4});
  const gatefold_depth_gemm_args args{&two, &three, a.c, b.c, offsets.c, c.c, d.c};
  require_same(
      {d}, [&] { return gatefold_depth_gemm(c_stream.get(), &args, nullptr); },
      [&] {
        depth_gemm(stream, {a.view, b.view, offsets.view, c.view, d.view, 2, 3});
      });
}

TEST_CASE_METHOD(Fixture, "C: products with a packed B") {
  const bool ragged = GENERATE(false, true);
  const auto first = int4(1, 6, 32), second = int4(1, 6, 32);
  gatefold_packed* created = nullptr;
  require_success(gatefold_packed_create(c_stream.get(), &first.first, ragged ? 2 : 0, nullptr, &created));
  const Owned<gatefold_packed> c_packed(created, gatefold_packed_destroy);
  PackedMatrix packed(stream, first.second, ragged ? 2 : 1);
  gatefold_packed_info info{};
  require_success(gatefold_packed_describe(created, &info));
  REQUIRE(std::array{info.groups, info.columns, info.depth, info.bytes} ==
          std::array<std::int64_t, 4>{packed.groups(), 6, 32, packed.bytes()});

  const Array a = floats({3, 32}), d = floats({3, 3}), offsets = integers({1, 3});
  const gatefold_swiglu_clamp clamp{2, 3};
  if (!ragged) {
    const gatefold_gemm_args args{{}, {}, a.c, {}, {}, d.c, {}, GATEFOLD_ACTIVATION_CLAMPED_SWIGLU, &clamp, created};
    return require_same(
        {d}, [&] { return gatefold_gemm(c_stream.get(), &args, nullptr); },
        [&] {
          gemm(stream, {a.view, {}, {}, d.view, 1, 1, {}, Activation::clamped_swiglu, {2, 3}, &packed});
        });
  }
  require_success(gatefold_packed_fill(c_stream.get(), created, 1, &second.first, nullptr));
  packed.fill(stream, 1, second.second);
  const gatefold_ragged_gemm_args args{
      {}, {}, a.c, {}, offsets.c, {}, d.c, {}, {}, {}, {}, GATEFOLD_ACTIVATION_CLAMPED_SWIGLU, 0, &clamp, created};
  require_same(
      {d}, [&] { return gatefold_ragged_gemm(c_stream.get(), &args, nullptr); },
      [&] {
        grouped_gemm(stream, RaggedGemm{.a = a.view,
                                        .offsets = offsets.view,
                                        .d = d.view,
                                        .activation = Activation::clamped_swiglu,
                                        .clamp = {2, 3},
                                        .packed_b = &packed});
      });
}

TEST_CASE_METHOD(Fixture, "C: top-k, with every part of a rule and with none") {
  const std::pair<gatefold_router_rule, RouterRule> rules[]{
      {{2, GATEFOLD_SCORING_SIGMOID, 1, 4, 2, &three}, {2, Scoring::sigmoid, false, 4, 2, 3}},
      {{2, 0, 0, 0, 0, {}}, {2}}};
  for (const auto& rule : rules) {
    const Array logits = floats({9, 16}), bias = floats({16}), ids = integers(9, std::vector(18, -1)),
                weights = floats({9, 2});
    const gatefold_top_k_args args{logits.c, bias.c, ids.c, weights.c, rule.first};
    require_same(
        {ids, weights}, [&] { return gatefold_top_k(c_stream.get(), &args, nullptr); },
        [&] {
          top_k(stream, {logits.view, bias.view, ids.view, weights.view, rule.second});
        });
  }
}

TEST_CASE_METHOD(Fixture, "C: an expert layer with a router, filled in two parts") {
  const auto gate_up = int4(2, 64, 32), down = int4(2, 32, 32);
  const Array gate_up_bias = floats({2, 64}), down_bias = floats({2, 32});
  const Array router = floats({4, 32}), router_bias = floats({4}), choice_bias = floats({4});
  const gatefold_experts_weights c_weights{gate_up.first, {}, {}, down.first, gate_up_bias.c, down_bias.c, 1};
  const gatefold_router c_router{router.c, router_bias.c, choice_bias.c, {3, GATEFOLD_SCORING_SIGMOID, 0, 0, 0, &two}};
  const gatefold_swiglu_clamp clamp{2, 3};
  const gatefold_experts_options options{GATEFOLD_ACTIVATION_CLAMPED_SWIGLU, &clamp, &c_router, 4};
  gatefold_experts* created = nullptr;
  require_success(gatefold_experts_create(c_stream.get(), &c_weights, &options, nullptr, &created));
  const Owned<gatefold_experts> c_layer(created, gatefold_experts_destroy);
  require_success(gatefold_experts_fill(c_stream.get(), created, 2, &c_weights, nullptr));

  const ExpertWeights weights{gate_up.second, {}, {}, down.second, gate_up_bias.view, down_bias.view, true};
  const RouterRule rule{.top_k = 3, .scoring = Scoring::sigmoid, .scale = 2};
  ExpertLayer layer(
      stream, weights,
      {Activation::clamped_swiglu, {2, 3}, Router{router.view, router_bias.view, choice_bias.view, rule}, 4});
  layer.fill(stream, 2, weights);
  gatefold_experts_info info{};
  require_success(gatefold_experts_describe(created, &info));
  REQUIRE(info.bytes == layer.bytes());

  const Array x = floats({2, 32}), y = floats({2, 32});
  const gatefold_experts_run_args args{x.c, y.c, {}, {}};
  require_same(
      {y}, [&] { return gatefold_experts_run(c_stream.get(), created, &args, nullptr); },
      [&] {
        layer.run(stream, {x.view, y.view});
      });
}

TEST_CASE_METHOD(Fixture, "C: an expert layer with the default options, on the caller's ids") {
  const auto gate = int4(3, 32, 32), up = int4(3, 32, 32), down = int4(3, 32, 32);
  const gatefold_experts_weights c_weights{{}, gate.first, up.first, down.first, {}, {}, 0};
  const ExpertLayer layer(stream, {.gate = gate.second, .up = up.second, .down = down.second});
  const gatefold_experts_options zeroed{};
  for (const gatefold_experts_options* options : {&zeroed, {}}) {
    gatefold_experts* created = nullptr;
    require_success(gatefold_experts_create(c_stream.get(), &c_weights, options, nullptr, &created));
    const Owned<gatefold_experts> c_layer(created, gatefold_experts_destroy);
    const Array x = floats({2, 32}), y = floats({2, 32}), ids = integers(2, {2, 0, 1, -1}), weights = floats({2, 2});
    const gatefold_experts_run_args args{x.c, y.c, ids.c, weights.c};
    require_same(
        {y}, [&] { return gatefold_experts_run(c_stream.get(), created, &args, nullptr); },
        [&] {
          layer.run(stream, {x.view, y.view, ids.view, weights.view});
        });
  }
}

TEST_CASE_METHOD(Fixture, "C: a GRU's sequence, with every option") {
  const Array input = floats({5, 12}), recurrent = floats({4, 12}), bias = floats({12});
  const gatefold_gru_weights c_cell{input.c, recurrent.c, bias.c, {}, {}, {}};
  const GruWeights cell{input.view, recurrent.view, bias.view};
  const gatefold_gru_options options{GATEFOLD_F32,
                                     GATEFOLD_LAYOUT_KERAS,
                                     GATEFOLD_DIRECTION_BIDIRECTIONAL,
                                     GATEFOLD_MERGE_SUM,
                                     0,
                                     {GATEFOLD_ACTIVATION_HARD_SIGMOID, 0.3F},
                                     {GATEFOLD_ACTIVATION_RELU, 0},
                                     0.9F,
                                     GATEFOLD_BACKEND_PORTABLE};
  gatefold_gru* created = nullptr;
  require_success(
      gatefold_gru_create(c_stream.get(), std::array{c_cell, c_cell}.data(), 2, &options, nullptr, &created));
  const Owned<gatefold_gru> c_gru(created, gatefold_gru_destroy);
  const Gru gru(stream, std::array{cell, cell},
                {DataType::f32,
                 WeightLayout::keras,
                 Direction::bidirectional,
                 Merge::sum,
                 false,
                 {Activation::hard_sigmoid, 0.3F},
                 {Activation::relu},
                 0.9F,
                 Backend::portable});

  gatefold_gru_info info{};
  require_success(gatefold_gru_describe(created, &info));
  REQUIRE(std::array{info.input_size, info.hidden_size, info.output_size, info.layers, info.directions} ==
          std::array{5, 4, 4, 1, 2});

  const Array x = floats({3, 2, 5}), y = floats({3, 2, 4}), h0 = floats({2, 3, 4}), h_n = floats({2, 3, 4});
  const Array lengths = integers({3, 1}), attention = floats({3, 2}), rows = integers({2, 0});
  const gatefold_gru_run_args args{x.c, y.c, h0.c, h_n.c, lengths.c, attention.c, rows.c, {}, {}, {}, {}, {}};
  gatefold_choice choice{};
  gatefold_call call{};
  call.strategy = GATEFOLD_STRATEGY_UNFUSED;
  call.choice = &choice;
  require_same(
      {y, h_n}, [&] { return gatefold_gru_run(c_stream.get(), created, &args, &call); },
      [&] {
        gru.run(stream, {x.view, y.view, h0.view, h_n.view, lengths.view, attention.view, rows.view},
                {.prefer = {.strategy = Strategy::unfused}});
      });
  REQUIRE(parse_config(choice.config).strategy == Strategy::unfused);
  REQUIRE(parse_config(choice.config).backend == Backend::portable);
}

TEST_CASE_METHOD(Fixture, "C: a GRU's step, with the default options") {
  const Array input = floats({12, 5}), recurrent = floats({12, 4}), bias = floats({12}), other_bias = floats({12});
  const gatefold_gru_weights c_cell{input.c, recurrent.c, bias.c, other_bias.c, {}, {}};
  const Gru gru(stream, std::array{GruWeights{input.view, recurrent.view, bias.view, other_bias.view}});
  const gatefold_gru_options defaults = gatefold_gru_default_options();
  for (const gatefold_gru_options* options : {&defaults, {}}) {
    gatefold_gru* created = nullptr;
    require_success(gatefold_gru_create(c_stream.get(), &c_cell, 1, options, nullptr, &created));
    const Owned<gatefold_gru> c_gru(created, gatefold_gru_destroy);
    const Array x = floats({2, 5}), y = floats({2, 4}), h0 = floats({1, 3, 4}), h_n = floats({1, 3, 4});
    const Array attention = floats({2}), rows = integers({2, 0});
    const gatefold_gru_step_args args{x.c, y.c, h0.c, h_n.c, attention.c, rows.c, {}, {}, {}, {}};
    require_same(
        {y, h_n}, [&] { return gatefold_gru_step(c_stream.get(), created, &args, nullptr); },
        [&] {
          gru.step(stream, {x.view, y.view, h0.view, h_n.view, attention.view, rows.view});
        });
  }
}

TEST_CASE_METHOD(Fixture, "C: an LSTM's sequence and step, with every array") {
  const Array input = floats({16, 5}), recurrent = floats({16, 3}), bias = floats({32});
  const Array peepholes = floats({12}), projection = floats({3, 4});
  const gatefold_lstm_weights c_cell{input.c, recurrent.c, bias.c, {}, peepholes.c, projection.c};
  gatefold_lstm_options options = gatefold_lstm_default_options();
  options.layout = GATEFOLD_LAYOUT_ONNX;
  gatefold_lstm* created = nullptr;
  require_success(gatefold_lstm_create(c_stream.get(), &c_cell, 1, &options, nullptr, &created));
  const Owned<gatefold_lstm> c_lstm(created, gatefold_lstm_destroy);
  const Lstm lstm(stream,
                  std::array{LstmWeights{input.view, recurrent.view, bias.view, {}, peepholes.view, projection.view}},
                  {.layout = WeightLayout::onnx});
  gatefold_lstm_info info{};
  require_success(gatefold_lstm_describe(created, &info));
  REQUIRE(std::array{info.hidden_size, info.state_size, info.output_size} == std::array{4, 3, 3});

  const Array h0 = floats({1, 3, 3}), h_n = floats({1, 3, 3}), c0 = floats({1, 3, 4}), c_n = floats({1, 3, 4});
  const Array mask = integers({0, 1, 1}), resets = integers({0, 0, 1});
  SECTION("sequence") {
    const Array x = floats({1, 3, 5}), y = floats({1, 3, 3});
    const auto c_row = [](const Array& flags) { return gatefold_view_2d(flags.buffer.get(), GATEFOLD_I32, 1, 3); };
    const gatefold_lstm_run_args args{x.c, y.c, h0.c, h_n.c, {}, {}, {}, c_row(mask), c_row(resets), c0.c, c_n.c, {}};
    require_same(
        {y, h_n, c_n}, [&] { return gatefold_lstm_run(c_stream.get(), created, &args, nullptr); },
        [&] {
          lstm.run(stream, {x.view,
                            y.view,
                            h0.view,
                            h_n.view,
                            {},
                            {},
                            {},
                            mask.view.with_leading_axis(),
                            resets.view.with_leading_axis(),
                            c0.view,
                            c_n.view});
        });
  }
  SECTION("step") {
    const Array x = floats({3, 5}), y = floats({3, 3});
    const gatefold_lstm_step_args args{x.c, y.c, h0.c, h_n.c, {}, {}, mask.c, resets.c, c0.c, c_n.c};
    require_same(
        {y, h_n, c_n}, [&] { return gatefold_lstm_step(c_stream.get(), created, &args, nullptr); },
        [&] {
          lstm.step(stream, {x.view, y.view, h0.view, h_n.view, {}, {}, mask.view, resets.view, c0.view, c_n.view});
        });
  }
}

TEST_CASE_METHOD(Fixture, "C: an LSTM's training step") {
  const Array input = floats({16, 5}), first = floats({16, 4}), recurrent = floats({16, 4});
  const gatefold_lstm_weights c_first{input.c, first.c, {}, {}, {}, {}}, c_cell{input.c, recurrent.c, {}, {}, {}, {}};
  gatefold_lstm* created = nullptr;
  require_success(gatefold_lstm_create(c_stream.get(), &c_first, 1, nullptr, nullptr, &created));
  const Owned<gatefold_lstm> c_lstm(created, gatefold_lstm_destroy);
  require_success(gatefold_lstm_repack(c_stream.get(), created, &c_cell, 1, nullptr));
  const Lstm lstm(stream, std::array{LstmWeights{input.view, recurrent.view}});
  gatefold_lstm_info info{};
  require_success(gatefold_lstm_describe(created, &info));
  REQUIRE(info.workspace_width == lstm.workspace_width());

  const Array x = floats({3, 2, 5}), y = floats({3, 2, 4}), workspace = floats({3, 2, info.workspace_width});
  const gatefold_lstm_run_args args{x.c, y.c, {}, {}, {}, {}, {}, {}, {}, {}, {}, workspace.c};
  const RecurrentSequence sequence{.x = x.view, .y = y.view, .workspace = workspace.view};
  require_same(
      {y, workspace}, [&] { return gatefold_lstm_run(c_stream.get(), created, &args, nullptr); },
      [&] { lstm.run(stream, sequence); });

  const Array dy = floats({3, 2, 4}), dh_n = floats({1, 2, 4}), dc_n = floats({1, 2, 4});
  const Array dx = floats({3, 2, 5}), dh0 = floats({1, 2, 4}), dc0 = floats({1, 2, 4});
  const Array d_input = floats({16, 5}), d_recurrent = floats({16, 4});
  const gatefold_lstm_weights c_sums{d_input.c, d_recurrent.c, {}, {}, {}, {}};
  const gatefold_lstm_gradients gradients{dy.c, dh_n.c, dc_n.c, dx.c, dh0.c, dc0.c, &c_sums, 1, 1};
  const std::array sums{LstmWeights{d_input.view, d_recurrent.view}};
  require_same(
      {dx, dh0, dc0, d_input, d_recurrent},
      [&] { return gatefold_lstm_backward(c_stream.get(), created, &args, &gradients, nullptr); },
      [&] {
        lstm.backward(stream, sequence, {dy.view, dh_n.view, dc_n.view, dx.view, dh0.view, dc0.view, sums, true});
      });
  require_refusal(gatefold_lstm_backward(c_stream.get(), created, &args, nullptr, nullptr), "gradients is null");
}

TEST_CASE_METHOD(Fixture, "C: a plain RNN") {
  const Array input = floats({4, 5}), recurrent = floats({4, 4}), x = floats({3, 2, 5}), y = floats({3, 2, 4});
  const gatefold_rnn_weights c_cell{input.c, recurrent.c, {}, {}, {}, {}};
  gatefold_rnn* created = nullptr;
  require_success(gatefold_rnn_create(c_stream.get(), &c_cell, 1, nullptr, nullptr, &created));
  const Owned<gatefold_rnn> c_rnn(created, gatefold_rnn_destroy);
  const Rnn rnn(stream, std::array{RnnWeights{input.view, recurrent.view}});
  gatefold_rnn_run_args args{};
  args.x = x.c;
  args.y = y.c;
  require_same(
      {y}, [&] { return gatefold_rnn_run(c_stream.get(), created, &args, nullptr); },
      [&] {
        rnn.run(stream, {x.view, y.view});
      });
}

TEST_CASE_METHOD(Fixture, "C: ONNX weights need their variant") {
  const Array input = floats({12, 5}), recurrent = floats({12, 4}), bias = floats({24});
  const gatefold_gru_weights cell{input.c, recurrent.c, bias.c, {}, {}, {}};
  gatefold_gru_options options = gatefold_gru_default_options();
  options.layout = GATEFOLD_LAYOUT_ONNX;
  gatefold_gru* unmade = nullptr;
  require_refusal(gatefold_gru_create(c_stream.get(), &cell, 1, &options, nullptr, &unmade), "linear_before_reset");
}

TEST_CASE_METHOD(Fixture, "C: a call's action, preference, choice and events") {
  const Array a = floats({3, 5}), b = floats({5, 4}), d = floats({3, 4});
  const gatefold_gemm_args args{nullptr, nullptr, a.c, b.c, {}, d.c, {}, 0, {}, {}};
  const auto programs = [&] { return c_info().programs_compiled + c_info().programs_from_cache; };
  gatefold_choice first{};
  gatefold_call call{};
  call.backend = GATEFOLD_BACKEND_PORTABLE;
  call.choice = &first;
  call.action = GATEFOLD_ACTION_EXPLAIN;
  require_success(gatefold_gemm(c_stream.get(), &args, &call));
  REQUIRE(programs() == 0);
  REQUIRE(parse_config(first.config).backend == Backend::portable);
  REQUIRE_THAT(first.shape_class, ContainsSubstring("gemm f32"));

  gatefold_choice second{};
  call = {};
  call.config = first.config;
  call.choice = &second;
  call.action = GATEFOLD_ACTION_PREPARE;
  require_success(gatefold_gemm(c_stream.get(), &args, &call));
  REQUIRE(std::string(second.config) == first.config);
  REQUIRE(std::string(second.source) == "caller");
  const std::int64_t prepared_programs = programs();
  REQUIRE(prepared_programs > 0);
  const std::int64_t allocations = c_info().allocations;

  cl_event gate = clCreateUserEvent(context.get(), nullptr);
  cl_event done = nullptr;
  call.wait = &gate;
  call.wait_count = 1;
  call.done = &done;
  call.action = GATEFOLD_ACTION_RUN;
  CHECK(gatefold_gemm(c_stream.get(), &args, &call) == GATEFOLD_SUCCESS);
  cl_int state = CL_COMPLETE;
  clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
  CHECK(state > CL_RUNNING);
  clSetUserEventStatus(gate, CL_COMPLETE);
  CHECK(clWaitForEvents(1, &done) == CL_SUCCESS);
  clReleaseEvent(gate);
  clReleaseEvent(done);
  REQUIRE(programs() == prepared_programs);
  REQUIRE(c_info().allocations == allocations);
}

TEST_CASE_METHOD(Fixture, "C: handles show the objects that they adopted") {
  gatefold_stream_info info{};
  require_success(gatefold_stream_describe(c_stream.get(), &info));
  REQUIRE(info.queue == stream.get());
  REQUIRE(c_info().context == context.get());
  REQUIRE(c_info().device == context.device().id);
  REQUIRE(c_info().device_name == context.device().name);
}

TEST_CASE_METHOD(Fixture, "C: bad input becomes a status and a message") {
  gatefold_context* unmade = nullptr;
  require_refusal(gatefold_context_create("no such device", &unmade), "'no such device' matches none");
  REQUIRE(unmade == nullptr);
  require_refusal(gatefold_context_create(nullptr, nullptr), "context is null");

  const Array a = floats({3, 5}), b = floats({5, 4}), d = floats({3, 4});
  gatefold_gemm_args args{nullptr, nullptr, a.c, b.c, {}, d.c, {}, 0, {}, {}};
  require_refusal(gatefold_gemm(nullptr, &args, nullptr), "stream is null");
  require_refusal(gatefold_gemm(c_stream.get(), nullptr, nullptr), "product is null");
  require_refusal(gatefold_grouped_gemm(c_stream.get(), nullptr, 1, nullptr), "groups is null");
  require_refusal(gatefold_gru_step(c_stream.get(), nullptr, nullptr, nullptr), "is null");
  require_refusal(gatefold_experts_run(c_stream.get(), nullptr, nullptr, nullptr), "is null");
  gatefold_packed* unpacked = nullptr;
  const gatefold_stored_matrix unknown{77, a.c, {}, {}};
  require_refusal(gatefold_packed_create(c_stream.get(), &unknown, 0, nullptr, &unpacked), "format");
  REQUIRE(unpacked == nullptr);

  gatefold_call call{};
  call.backend = 77;
  require_refusal(gatefold_gemm(c_stream.get(), &args, &call), "backend");
  call = {};
  call.config = "colour=red";
  require_refusal(gatefold_gemm(c_stream.get(), &args, &call), "colour");
  call = {};
  call.wait_count = 1;
  require_refusal(gatefold_gemm(c_stream.get(), &args, &call), "call.wait is null");

  args.d.type = 77;
  require_refusal(gatefold_gemm(c_stream.get(), &args, nullptr), "gemm: d ");
  gatefold_view too_deep = a.c;
  too_deep.rank = 77;
  const gatefold_sum_args terms{&too_deep, nullptr, 1, too_deep};
  require_refusal(gatefold_sum(c_stream.get(), &terms, nullptr), "77 axes");
}

TEST_CASE("C: each thread has its own last error") {
  require_refusal(gatefold_stream_describe(nullptr, nullptr), "stream is null");
  std::string elsewhere = "unset";
  std::thread([&] {
    elsewhere = gatefold_last_error();
    gatefold_gru_describe(nullptr, nullptr);
  }).join();
  REQUIRE(elsewhere.empty());
  REQUIRE(std::string(gatefold_last_error()) == "stream is null");
}

}  // namespace
}  // namespace gatefold
