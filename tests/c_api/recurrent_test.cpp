// Recurrent layers and their training.
#include "c_api/fixture.hpp"

namespace gatefold::test {
namespace {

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

}  // namespace
}  // namespace gatefold::test
