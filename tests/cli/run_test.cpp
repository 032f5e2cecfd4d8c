#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "catch.hpp"
#include "files/tensor_files.hpp"
#include "reference/accuracy.hpp"
#include "reference/experts.hpp"
#include "reference/gemm.hpp"
#include "reference/recurrent.hpp"
#include "support.hpp"

namespace gatefold::cli::test {
namespace {

using Words = std::vector<std::string>;
using Values = std::vector<double>;

NamedTensor indices(const std::string& name, const Values& values) {
  return named(name, {std::ssize(values)}, values, DataType::i32);
}

Outcome run_on(const Folder& folder, const std::string& op, const std::vector<NamedTensor>& tensors, Words options) {
  options.insert(options.begin(), {"run", op, folder.write_tensors("in", tensors), "-o", folder.path("out")});
  return run(folder, options);
}

TensorFiles results_of(const Folder& folder, const std::string& op, const std::vector<NamedTensor>& tensors,
                       const Words& options) {
  const Outcome outcome = run_on(folder, op, tensors, options);
  INFO(outcome.err);
  REQUIRE(outcome.exit_code == 0);
  return TensorFiles({folder.path("out")});
}

void check_refusal(const std::string& op, const std::vector<NamedTensor>& tensors, const Words& options,
                   const std::string& message) {
  const Folder folder;
  folder.write("out", "earlier result");
  const Outcome outcome = run_on(folder, op, tensors, options);
  CHECK(outcome.exit_code == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
  CHECK(folder.read("out") == "earlier result");
  CHECK(folder.file_count() == 2);
}

TEST_CASE("run finds each framework's weights", "[command]") {
  const NamedTensor x = named_random("x", {2, 3, 5});
  const NamedTensor lengths = indices("lengths", {3, 2});
  std::vector<NamedTensor> tensors{x, lengths};
  const auto add = [&](const std::string& name, const Shape& shape) {
    return tensors.emplace_back(named_random("rnn." + name, shape)).elements;
  };
  for (const char* unrelated :
       {"y", "h_n", "fc.bias", "rnn.norm.bias", "rnn2.weight_ih_l0_v", "fc.parametrizations.weight.original0"}) {
    tensors.push_back(named(unrelated, {1}));
  }
  Words words{"--batch-first", "--prefix", "rnn."};
  std::vector<reference::CellWeights> cells;
  RecurrentOptions options;
  reference::Cell cell = reference::Cell::gru;
  reference::RecurrentInputs inputs{.x = x.elements.transposed(0, 1), .lengths = lengths.elements};
  std::int64_t width = 4;
  SECTION("a bidirectional PyTorch stack") {
    options.direction = Direction::bidirectional;
    for (const std::string suffix : {"_l0", "_l0_reverse", "_l1", "_l1_reverse"}) {
      cells.push_back({add("weight_ih" + suffix, {12, cells.size() < 2 ? 5 : 8}), add("weight_hh" + suffix, {12, 4}),
                       add("bias_ih" + suffix, {12}), add("bias_hh" + suffix, {12})});
    }
  }
  SECTION("a GRUCell") { cells.push_back({add("weight_ih", {12, 5}), add("weight_hh", {12, 4})}); }
  SECTION("ONNX in reverse") {
    options = {.layout = WeightLayout::onnx, .direction = Direction::reverse, .clip = 0.25F};
    words.insert(words.end(), {"--linear-before-reset", "1", "--reverse", "--clip", "0.25"});
    cells.push_back({add("W", {1, 12, 5}).at(0), add("R", {1, 12, 4}).at(0), add("B", {1, 24}).at(0)});
  }
  SECTION("OpenVINO, whose bias marks reset-before") {
    options = {.layout = WeightLayout::onnx, .linear_before_reset = false};
    cells.push_back({add("W", {1, 12, 5}).at(0), add("R", {1, 12, 4}).at(0), add("B", {1, 12}).at(0)});
  }
  SECTION("Keras, whose bias marks reset-before") {
    options = {.layout = WeightLayout::keras, .linear_before_reset = false};
    cells.push_back({add("kernel", {5, 12}), add("recurrent_kernel", {4, 12}), add("bias", {12})});
  }
  SECTION("a PyTorch LSTM with a projection, c0, a mask and resets") {
    cell = reference::Cell::lstm;
    width = 3;
    for (const std::string suffix : {"_l0", "_l1"}) {
      cells.push_back({.input = add("weight_ih" + suffix, {16, cells.empty() ? 5 : 3}),
                       .recurrent = add("weight_hh" + suffix, {16, 3}),
                       .projection = add("weight_hr" + suffix, {3, 4})});
    }
    inputs.c0 = tensors.emplace_back(named_random("c0", {2, 2, 4})).elements;
    inputs.mask =
        tensors.emplace_back(named("mask", {2, 3}, {0, 1, 1, 1, 1, 1}, DataType::i32)).elements.transposed(0, 1);
    inputs.resets =
        tensors.emplace_back(named("resets", {2, 3}, {0, 0, 0, 0, 1, 0}, DataType::i32)).elements.transposed(0, 1);
  }
  SECTION("an ONNX LSTM with peepholes") {
    cell = reference::Cell::lstm;
    options.layout = WeightLayout::onnx;
    cells.push_back(
        {add("W", {1, 16, 5}).at(0), add("R", {1, 16, 4}).at(0), add("B", {1, 32}).at(0), {}, add("P", {1, 12}).at(0)});
  }
  SECTION("Keras's SimpleRNN") {
    cell = reference::Cell::rnn;
    options = {.layout = WeightLayout::keras, .activation = {Activation::relu}};
    words.insert(words.end(), {"--activation", "relu"});
    cells.push_back({add("kernel", {5, 4}), add("recurrent_kernel", {4, 4}), add("bias", {4})});
  }

  const Folder folder;
  const TensorFiles results = results_of(folder, std::string(name_of(cell)), tensors, words);
  const Tensor y =
      results.load("y", DataType::f32, {2, 3, options.direction == Direction::bidirectional ? 8 : width}, "");
  const Tensor h_n = results.load("h_n", DataType::f32, {std::ssize(cells), 2, width}, "");
  REQUIRE(results.has("c_n") == (cell == reference::Cell::lstm));
  for (const int row : {0, 1}) {
    const reference::RecurrentRow expected = reference::Recurrent(cell, cells, options).run_row(inputs, row);
    CHECK(reference::compare(y.at(row).values(), expected.y).error < 1e-5);
    CHECK(reference::compare(h_n.transposed(0, 1).at(row).values(), expected.h_n).error < 1e-5);
    if (!results.has("c_n")) continue;
    const Tensor c_n = results.load("c_n", DataType::f32, {std::ssize(cells), 2, 4}, "");
    CHECK(reference::compare(c_n.transposed(0, 1).at(row).values(), expected.c_n).error < 1e-5);
  }
}

TEST_CASE("run gemm routes ragged rows, and multiplies listed groups", "[command]") {
  const Folder folder;
  const TensorFiles ragged =
      results_of(folder, "gemm",
                 {named("a", {2, 2}, {1, 2, 3, 4}), named("b", {2, 1, 2}, {1, 1, 2, 0}), indices("offsets", {1, 2}),
                  indices("gather", {1, 0, 0}), indices("scatter", {2, 0, 1}), named("bias", {2, 1}, {1, 10})},
                 {"--transpose-b", "--alpha", "2", "--dtype", "bf16", "--out-dtype", "f16"});
  CHECK(ragged.floating_type("d") == DataType::f16);
  CHECK(ragged.load("d", DataType::f32, {3, 1}, "").values() == Values{14, 0, 15});

  const TensorFiles listed =
      results_of(folder, "gemm",
                 {named("a0", {2, 1}, {1, 2}), named("b0", {2, 1}, {3, 4}), named("a1", {1, 2}, {5, 6}),
                  named("b1", {1, 1}, {2}), named("c1", {2, 1}, {1, 2})},
                 {"--transpose-a", "--beta=-1"});
  CHECK(listed.load("d0", DataType::f32, {1, 1}, "").values() == Values{11});
  CHECK(listed.load("d1", DataType::f32, {2, 1}, "").values() == Values{9, 10});
}

TEST_CASE("run gemm ends a dense layer in sigmoid or tanh", "[command]") {
  const Folder folder;
  for (const auto& [activation, expected] : {std::pair{"sigmoid", 0.7310586}, {"tanh", 0.7615942}}) {
    const TensorFiles results =
        results_of(folder, "gemm", {named("a", {1, 1}, {2}), named("b", {1, 1}, {3}), named("bias", {1}, {-5})},
                   {"--activation", activation});
    CHECK(results.load_flat("d", DataType::f32).get(0) == Approx(expected));
  }
}

/// Appends the tensors of random weights of shape [G, N, K], as a file names and shapes them.
reference::StoredMatrix add_stored(std::vector<NamedTensor>& tensors, const std::string& name,
                                   const reference::Storage& storage, const Shape& shape) {
  reference::StoredMatrix matrix = reference::random_matrix(storage, shape, tensors.size());
  const bool in_blocks = storage.format == WeightFormat::mxfp4 && storage.scales_apart;
  tensors.push_back(
      {name, in_blocks ? Shape{shape[0], shape[1], shape[2] / 32, 16} : matrix.values.shape(), matrix.values});
  if (matrix.scales.present()) tensors.push_back({name + "_scales", matrix.scales.shape(), matrix.scales});
  if (matrix.zeros.present()) tensors.push_back({name + "_zeros", matrix.zeros.shape(), matrix.zeros});
  return matrix;
}

TEST_CASE("run gemm packs b from a format or a narrower type", "[command]") {
  using enum WeightFormat;
  const reference::Storage storage = GENERATE(reference::Storage{mxfp4}, reference::Storage{fp8},
                                              reference::Storage{.format = int4, .group = 32, .zeros = true},
                                              reference::Storage{dense, DataType::bf16});
  std::vector<NamedTensor> tensors;
  const reference::StoredMatrix b = add_stored(tensors, "b", storage, {1, 6, 64});
  for (NamedTensor& tensor : tensors) tensor.shape.erase(tensor.shape.begin());
  const Tensor a = tensors.emplace_back(named_random("a", {64, 2})).elements;
  Words options{"--transpose-a",  "--transpose-b", "--activation",   "clamped_swiglu",
                "--swiglu-limit", "0.25",          "--swiglu-slope", "3"};
  if (storage.format != dense) options.insert(options.end(), {"--b-format", std::string(to_string(storage.format))});
  const Folder folder;
  const Tensor d = results_of(folder, "gemm", tensors, options).load("d", DataType::f32, {2, 3}, "");
  const Values expected = reference::gemm(
      {.a = a.transposed(0, 1), .b = b.decoded(0, 6), .activation = Activation::clamped_swiglu, .clamp = {0.25F, 3}},
      d);
  CHECK(reference::compare(d.values(), expected).error < reference::tolerance(DataType::f32, 64));
}

TEST_CASE("run gemm groups over k", "[command]") {
  const Folder folder;
  const TensorFiles results = results_of(folder, "gemm",
                                         {named("a", {3, 1}, {1, 2, 3}), named("b", {3, 1}, {4, 5, 6}),
                                          indices("offsets", {2, 2, 3}), named("c", {3, 1, 1}, {1, 2, 3})},
                                         {"--group-over", "k", "--transpose-a", "--beta", "10"});
  CHECK(results.load("d", DataType::f32, {3, 1, 1}, "").values() == Values{24, 20, 48});
}

TEST_CASE("run experts takes a router or ids, and each option", "[command]") {
  std::vector<NamedTensor> tensors{named("fc.weight", {1})};
  const auto add = [&](const std::string& name, const Shape& shape) {
    return tensors.emplace_back(named_random(name, shape)).elements;
  };
  const Tensor x = add("x", {1, 32});
  reference::Experts model{.down = add_stored(tensors, "down", {WeightFormat::q8_0}, {8, 32, 64})};
  Words options{"--down-format", "q8_0"};
  reference::Choices choices{{7, -1, 2}, {0.5, 1, -2}};
  SECTION("a router") {
    model.gate_up = add_stored(tensors, "gate_up", {WeightFormat::mxfp4}, {8, 128, 32});
    model.gate_up_bias = add("gate_up_bias", {8, 128});
    model.down_bias = add("down_bias", {8, 32});
    model.router = add("router", {8, 32});
    model.router_bias = add("router_bias", {8});
    model.choice_bias = add("choice_bias", {8});
    model.rule = {3, Scoring::sigmoid, false, 4, 2, 2.5F};
    model.interleaved = true;
    model.activation = Activation::clamped_swiglu;
    model.clamp.limit = 0.25F;
    options.insert(options.end(), {"--gate-up-format", "mxfp4", "--top-k", "3", "--scoring", "sigmoid",
                                   "--no-renormalise", "--groups", "4", "--top-groups", "2", "--scale", "2.5",
                                   "--interleaved", "--activation", "clamped_swiglu", "--swiglu-limit", "0.25"});
    choices = model.choose(x.values());
  }
  SECTION("ids") {
    model.gate = add_stored(tensors, "gate", {.type = DataType::bf16}, {8, 64, 32});
    model.up = add_stored(tensors, "up", {.type = DataType::bf16}, {8, 64, 32});
    tensors.push_back(named("expert_ids", {1, 3}, choices.ids, DataType::i32));
    tensors.push_back(named("weights", {1, 3}, choices.weights));
  }
  const Folder folder;
  const Tensor y = results_of(folder, "experts", tensors, options).load("y", DataType::f32, {1, 32}, "");
  CHECK(reference::compare(y.values(), model.run(x.values(), choices)).error < model.tolerance(DataType::f32));
}

TEST_CASE("run refuses stored weights of the wrong shape or type by name", "[command]") {
  const auto bytes = [](const char* name, const Shape& shape) { return named(name, shape, {}, DataType::u8); };
  const auto check_b = [](std::vector<NamedTensor> tensors, const char* format, const std::string& message) {
    tensors.push_back(named("a", {1, 96}));
    check_refusal("gemm", tensors, {"--transpose-b", "--b-format", format}, message);
  };
  const NamedTensor words = named("b", {2, 12}, {}, DataType::i32);
  check_b({bytes("b", {2, 144})}, "q4_k", "b has a depth K of 96, but q4_k needs whole blocks of 256");
  check_b({bytes("b", {2, 96})}, "q8_0", "b is [2, 96], but must be [N, K / 32 * 34] = [2, 102]");
  check_b({bytes("b", {102})}, "q8_0", "b is [102], but must be [N, K]");
  check_b({named("b", {2, 102})}, "q8_0", "b is F32, but q8_0 needs U8");
  check_b({bytes("b", {2, 102}), named("b_scales", {2, 3})}, "q8_0", "b_scales would be ignored");
  check_b({bytes("b", {2, 102})}, "dense", "b is U8; name its format with --b-format");
  check_b({bytes("b", {2, 96})}, "fp8", "b_scales is missing");
  check_b({bytes("b", {2, 96}), named("b_scales", {2, 1})}, "fp8", "b_scales is [2, 1]");
  check_b({words, named("b_scales", {2, 2})}, "int4", "b_scales is [2, 2]");
  check_b({words, named("b_scales", {2, 3}), bytes("b_zeros", {2, 1})}, "int4", "b_zeros is [2, 1]");
  check_b({{"b", {2, 3, 16}, Tensor(DataType::u8, {96})}, named("b_scales", {2, 3})}, "mxfp4", "b_scales is F32");
  const NamedTensor a = named("a", {1, 32});
  check_refusal("gemm", {a, bytes("b", {34, 1})}, {"--b-format", "q8_0"}, "--b-format needs --transpose-b");
  check_refusal("gemm", {a, named("b", {32, 2})}, {"--swiglu-limit", "1"}, "--swiglu-limit is for");
  check_refusal("gemm", {a}, {"--group-over", "k", "--b-format", "q8_0"}, "--b-format is for");
  check_refusal("gemm", {a, named("b", {32, 1}), indices("offsets", {33})}, {"--group-over", "k"}, "offsets[0] is 33");
}

TEST_CASE("run experts refuses what it cannot use by name", "[command]") {
  const auto check_with = [](std::vector<NamedTensor> tensors, const Words& options, const std::string& message) {
    tensors.insert(tensors.end(), {named("x", {1, 4}), named("gate_up", {2, 6, 4}), named("down", {2, 4, 3})});
    check_refusal("experts", tensors, options, message);
  };
  const NamedTensor router = named("router", {2, 4});
  const NamedTensor ids = named("expert_ids", {1, 1}, {}, DataType::i32);
  check_with({}, {}, "router is missing");
  check_with({router}, {}, "--top-k is required");
  check_with({router}, {"--top-k", "3"}, "top_k");
  check_with({router}, {"--top-k", "1", "--groups", "2"}, "--top-groups");
  check_with({router}, {"--top-k", "1", "--down-format", "q4_0"}, "down has a depth I of 3");
  check_with({router, named("down_bias", {4})}, {"--top-k", "1"}, "down_bias is [4]");
  check_with({ids}, {}, "weights is missing");
  check_with({ids}, {"--no-renormalise"}, "--no-renormalise is for a router");
  for (const char* stray : {"expert_ids", "gate", "gate_bias", "down_scales", "e_score_correction_bias", "shared_up"}) {
    check_with({router, named(stray, {1})}, {"--top-k", "1"}, std::string(stray) + " would be ignored");
  }
}

TEST_CASE("run sum keeps any rank, and the first input's type", "[command]") {
  const Folder folder;
  const Shape shape{1, 2, 1, 1};
  const TensorFiles results = results_of(folder, "sum",
                                         {{"x0", shape, Tensor(DataType::f16, {2}, {1, 2})},
                                          {"x1", shape, Tensor(DataType::f32, {2}, {3, 4})},
                                          named("scales", {2}, {10, -1})},
                                         {});
  CHECK(results.shape("y") == shape);
  CHECK(results.floating_type("y") == DataType::f16);
  CHECK(results.load_flat("y", DataType::f32).values() == Values{7, 16});
}

TEST_CASE("run refuses to leave out what seems meant for it", "[command]") {
  const auto check_strays = [](const std::string& op, const std::vector<NamedTensor>& valid, const Words& options,
                               const Words& strays) {
    for (const std::string& stray : strays) {
      std::vector<NamedTensor> tensors = valid;
      tensors.push_back(named(stray, {1}));
      check_refusal(op, tensors, options, stray + " would be ignored");
    }
  };
  const NamedTensor x = named("x", {2, 1, 1});
  check_strays(
      "gru", {x, named("m.weight_ih_l0", {3, 1}), named("m.weight_hh_l0", {3, 1})}, {"--prefix", "m."},
      {"m.bias_hh_l0_orig", "m.weight_ih_l1_v", "m.weight_hh_l0_raw", "m.parametrizations.weight_hh_l1.original0",
       "m.bias_ih", "m.bias", "m.h0", "h_0", "H0", "initial_h", "sequence_lens", "seq_lengths", "c0", "state_rows"});
  check_strays("gru", {x, named("W", {1, 3, 1}), named("R", {1, 3, 1})}, {}, {"b", "B_orig", "Wb", "P", "bias_ih_l0"});
  check_strays("gru", {x, named("kernel", {1, 3}), named("recurrent_kernel", {1, 3})}, {},
               {"bias:0", "recurrent_bias", "kernel_mask"});
  check_strays("gru", {x}, {}, {"weight_hh_l0_g", "parametrizations.weight_ih_l0.original"});
  check_strays("gemm", {named("a", {1, 1}), named("b", {1, 1})}, {},
               {"C", "c0", "bias_orig", "offs", "b_scales", "alpha"});
  check_strays("gemm", {named("a0", {1, 1}), named("b0", {1, 1})}, {},
               {"bias", "c", "c1", "offsets", "gather", "row_scale"});
  check_strays("sum", {named("x0", {1})}, {}, {"x_1", "X1", "scale", "scale0"});
}

TEST_CASE("run refuses a layer with only some biases, and names another cell", "[command]") {
  const NamedTensor x = named("x", {2, 1, 1});
  const NamedTensor input = named("weight_ih_l0", {3, 1});
  const NamedTensor recurrent = named("weight_hh_l0", {3, 1});
  check_refusal("gru", {x, input, recurrent, named("bias_ih_l0", {3})}, {}, "bias_hh_l0 is missing");
  check_refusal("gru",
                {x, input, recurrent, named("bias_ih_l0", {3}), named("bias_hh_l0", {3}), named("weight_ih_l1", {3, 1}),
                 named("weight_hh_l1", {3, 1})},
                {}, "bias_ih_l1 is missing");
  check_refusal("gru", {x, named("weight_ih", {4, 1}), named("weight_hh", {4, 1})}, {}, "is an LSTM");
  check_refusal("gru",
                {x, named("weight_ih_l0", {12, 1}), named("weight_hh_l0", {12, 2}), named("weight_hr_l0", {2, 3})}, {},
                "is an LSTM");
  check_refusal("gru", {x, named("W", {1, 4, 1}), named("R", {1, 4, 1}), named("P", {1, 3})}, {}, "is an LSTM");
  check_refusal("gru", {x, named("kernel", {1, 2}), named("recurrent_kernel", {2, 2})}, {}, "is a plain RNN");
  check_refusal("lstm", {x, input, recurrent}, {}, "is a GRU");
  const std::vector lstm{x, named("W", {1, 4, 1}), named("R", {1, 4, 1})};
  check_refusal("lstm", {lstm[0], lstm[1], lstm[2], named("B", {1, 4})}, {}, "must be [D, 8H]");
  check_refusal("lstm", {lstm[0], lstm[1], lstm[2], named("attention", {2, 1})}, {}, "attention would be ignored");
  check_refusal("lstm", lstm, {"--linear-before-reset", "1"}, "--linear-before-reset");
}

TEST_CASE("run narrows no bias, and refuses a conversion that overflows", "[command]") {
  const Folder folder;
  const NamedTensor one = named("a", {1, 1}, {1}, DataType::bf16);
  const TensorFiles product =
      results_of(folder, "gemm", {one, named("b", {1, 1}), named("bias", {1}, {257})}, {"--out-dtype", "f32"});
  CHECK(product.load_flat("d", DataType::f32).values() == Values{257});

  // In bf16 the candidate's two biases would cancel. The reset gate is open, and the update gate shut.
  const TensorFiles gru = results_of(folder, "gru",
                                     {named("x", {1, 1, 1}), named("weight_ih", {3, 1}), named("weight_hh", {3, 1}),
                                      named("bias_ih", {3}, {99, -99, 256.5}), named("bias_hh", {3}, {0, 0, -256})},
                                     {"--dtype", "bf16"});
  CHECK(gru.load_flat("y", DataType::f32).get(0) == Approx(0.4621172).epsilon(0x1p-8));

  check_refusal("gemm", {one, named("b", {1, 1}, {1e5})}, {"--dtype", "f16"},
                "b: element 0 is 100000, which would be infinite in f16");
}

TEST_CASE("run says what it loaded, on a terminal only", "[command]") {
  const Folder folder;
  const std::vector tensors{named("x", {2, 1, 5}), named("weight_ih", {3, 5}), named("weight_hh", {3, 1})};
  CHECK(run_on(folder, "gru", tensors, {}).err.empty());

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  REQUIRE((terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  gatefold::test::Process("sh",
                          {"-c", R"("$0" run gru "$1" -o "$2" 2> "$3")", GATEFOLD_COMMAND, folder.path("in"),
                           folder.path("out"), ptsname(terminal)},
                          {})
      .wait();
  std::string shown(1000, ' ');
  CHECK(read(terminal, shown.data(), shown.size()) > 0);
  close(terminal);
  CHECK_THAT(shown, ContainsSubstring("PyTorch GRU in f32: forward, layers 1, input 5, hidden 1, no biases"));
}

TEST_CASE("a refused run names the fault and leaves the output alone", "[command]") {
  const NamedTensor x = named("x", {2, 1, 1});
  const NamedTensor input = named("weight_ih_l0", {3, 1});
  const NamedTensor recurrent = named("weight_hh_l0", {3, 1});
  check_refusal("gru", {x, input}, {}, "weight_hh_l0 is missing");
  check_refusal("gru", {x, input, recurrent, indices("lengths", {3})}, {}, "lengths[0] is 3");
  check_refusal("gru", {x, input, recurrent, named("h0", {1, 2, 1})}, {}, "h0 is [1, 2, 1]");
  check_refusal("gru", {x, input, recurrent, named("weight_ih_l2", {3, 1})}, {}, "weight_ih_l1 is missing");
  check_refusal("gru", {x, input, recurrent}, {"--clip", "nan"}, "--clip: 'nan'");
  check_refusal("gru", {x, input, recurrent}, {"--device", "no such device"}, "no such device");
  check_refusal("gru", {x, named("enc.W", {1, 3, 1}), named("enc.R", {1, 3, 1})}, {}, "hold one: 'enc.'");
  check_refusal("gru", {x, named("W", {1, 3, 1}), named("R", {1, 3, 1})}, {}, "--linear-before-reset");
  check_refusal("gru", {x, named("kernel", {1, 3}), named("recurrent_kernel", {1, 3}), named("bias", {3})},
                {"--linear-before-reset", "1"}, "bias is [3]");

  const NamedTensor a = named("a", {2, 1});
  const NamedTensor b = named("b", {1, 1});
  check_refusal("gemm", {a, named("b", {2, 1, 1}), indices("offsets", {2, 1})}, {}, "offsets[1] is 1");
  check_refusal("gemm", {a, named("b", {2, 1})}, {}, "b is [2, 1]");
  check_refusal("gemm", {a, b, indices("gather", {2})}, {}, "gather[0] is 2");
  check_refusal("gemm", {a, b, indices("scatter", {1, 1})}, {}, "scatter holds 1 twice");
  check_refusal("gemm", {a, b}, {"--activation", "swiglu"}, "even number of columns");
  check_refusal("gemm", {named("a", {1 << 30, 0}), named("b", {0, 1 << 30})}, {}, "largest buffer");
  check_refusal("sum", {named("x0", {4}), named("x1", {2, 2})}, {}, "x1 is [2, 2]");
  check_refusal("sum", {named("x0", {4})}, {"--backend", "cuda"}, "--backend: 'cuda'");
}

}  // namespace
}  // namespace gatefold::cli::test
