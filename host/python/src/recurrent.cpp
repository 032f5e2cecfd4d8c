// Recurrent layers and their checkpoints.
#include "checkpoint/names.hpp"
#include "checkpoint/stored_network.hpp"
#include "invocation.hpp"

namespace gatefold::python {
namespace {

using checkpoint::parse_cell;
using checkpoint::parse_gate_activation;
using checkpoint::parse_merge;

WeightLayout parse_layout(std::string_view text) {
  using enum WeightLayout;
  return checkpoint::look_up<WeightLayout>(
      text, {{"pytorch", pytorch}, {"onnx", onnx}, {"keras", keras}, {"onednn", onednn}});
}

Direction parse_direction(std::string_view text) {
  using enum Direction;
  return checkpoint::look_up<Direction>(text,
                                        {{"forward", forward}, {"reverse", reverse}, {"bidirectional", bidirectional}});
}

/// The list under "weights", with the views that `view(fields, name)` makes.
template <class MakeView>
std::vector<CellWeights> cells_of(const Fields& fields, MakeView view) {
  std::vector<CellWeights> cells;
  for (const nb::handle item : fields.at("weights")) {
    const Fields cell = fields.of(item, "CellWeights");
    cells.push_back({view(cell, "input"), view(cell, "recurrent"), view(cell, "bias"), view(cell, "recurrent_bias"),
                     view(cell, "peepholes"), view(cell, "projection")});
  }
  return cells;
}

LoadedLayer make_layer(nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  const CellKind cell = fields.word("cell", parse_cell);
  const RecurrentOptions options{.type = type_of(fields.at("dtype")),
                                 .layout = fields.word("layout", parse_layout),
                                 .direction = fields.word("direction", parse_direction),
                                 .merge = fields.word("merge", parse_merge),
                                 .linear_before_reset = fields.get<std::optional<bool>>("linear_before_reset"),
                                 .gate_activation = fields.word("gate_activation", parse_gate_activation),
                                 .activation = fields.word("activation", parse_gate_activation),
                                 .clip = fields.get<std::optional<float>>("clip")};
  const bool batch_first = fields.get<bool>("batch_first");
  const std::vector<CellWeights> weights = cells_of(fields, std::mem_fn(&Fields::input));
  return invocation.make([&](Stream& on, const Call& call) {
    return LoadedLayer{checkpoint::make_layer(on, cell, weights, options, call), cell, options, batch_first};
  });
}

/// `source` is a path, or a file's bytes.
LoadedLayer load_layer(nb::handle stream, nb::handle source, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  const LoadOptions options{.type = type_of(fields.at("dtype")),
                            .prefix = fields.get<std::string>("prefix"),
                            .batch_first = fields.get<std::optional<bool>>("batch_first"),
                            .reverse = fields.get<std::optional<bool>>("reverse"),
                            .merge = fields.optional_word("merge", parse_merge),
                            .linear_before_reset = fields.get<std::optional<bool>>("linear_before_reset"),
                            .gate_activation = fields.optional_word("gate_activation", parse_gate_activation),
                            .activation = fields.optional_word("activation", parse_gate_activation),
                            .clip = fields.get<std::optional<float>>("clip")};
  const auto load = [&](const auto& from) {
    return invocation.make([&](Stream& on, const Call& call) { return load_recurrent(on, from, options, call); });
  };
  if (!nb::isinstance<nb::bytes>(source)) return load(std::filesystem::path(nb::cast<std::string>(source)));
  const auto contents = nb::borrow<nb::bytes>(source);
  return load(std::as_bytes(std::span(contents.c_str(), contents.size())));
}

void repack_layer(LoadedLayer& layer, nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const std::vector<CellWeights> weights = cells_of(Fields(invocation, values), std::mem_fn(&Fields::input));
  invocation.run([&](Stream& on, const Call& call) { layer.repack(on, weights, call); });
}

View time_major(const LoadedLayer& layer, const View& view) {
  return layer.batch_first && view.rank > 1 ? view.transposed(0, 1) : view;
}

/// What a training pass and its backward pass share.
RecurrentSequence inputs_of(const LoadedLayer& layer, const Fields& fields) {
  return {.x = time_major(layer, fields.input("x")),
          .lengths = fields.input("lengths"),
          .state_rows = fields.input("state_rows"),
          .mask = time_major(layer, fields.input("mask")),
          .resets = time_major(layer, fields.input("resets"))};
}

void run_layer(const LoadedLayer& layer, nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  RecurrentSequence sequence = inputs_of(layer, fields);
  sequence.h0 = fields.input("h0");
  sequence.c0 = fields.input("c0");
  sequence.attention = time_major(layer, fields.input("attention"));
  sequence.y = time_major(layer, fields.output("y"));
  sequence.h_n = fields.output("h_n", sequence.state_rows.present());
  sequence.c_n = fields.output("c_n", sequence.state_rows.present());
  sequence.workspace = fields.output("workspace");
  invocation.run([&](Stream& on, const Call& call) { layer.run(on, sequence, call); });
}

void step_layer(const LoadedLayer& layer, nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  const View state_rows = fields.input("state_rows");
  const RecurrentStep frame{.x = fields.input("x"),
                            .y = fields.output("y"),
                            .h0 = fields.input("h0"),
                            .h_n = fields.output("h_n", state_rows.present()),
                            .attention = fields.input("attention"),
                            .state_rows = state_rows,
                            .mask = fields.input("mask"),
                            .resets = fields.input("resets"),
                            .c0 = fields.input("c0"),
                            .c_n = fields.output("c_n", state_rows.present())};
  invocation.run([&](Stream& on, const Call& call) { layer.step(on, frame, call); });
}

void run_backward(const LoadedLayer& layer, nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  RecurrentSequence sequence = inputs_of(layer, fields);
  sequence.workspace = fields.input("workspace");
  const bool accumulate = fields.get<bool>("accumulate");
  const std::vector<CellWeights> weights =
      cells_of(fields, [&](const Fields& cell, const char* name) { return cell.output(name, accumulate); });
  const RecurrentGradients gradients{.dy = time_major(layer, fields.input("dy")),
                                     .dh_n = fields.input("dh_n"),
                                     .dc_n = fields.input("dc_n"),
                                     .dx = time_major(layer, fields.output("dx")),
                                     .dh0 = fields.output("dh0", sequence.state_rows.present()),
                                     .dc0 = fields.output("dc0", sequence.state_rows.present()),
                                     .weights = weights,
                                     .accumulate = accumulate};
  invocation.run([&](Stream& on, const Call& call) { layer.backward(on, sequence, gradients, call); });
}

}  // namespace

void bind_recurrent(nb::module_& module) {
  nb::class_<LoadedLayer>(module, "Layer")
      .def_static("make", make_layer)
      .def_static("load", load_layer)
      .def("repack", repack_layer)
      .def("run", run_layer)
      .def("step", step_layer)
      .def("backward", run_backward)
      .def_prop_ro("cell", [](const LoadedLayer& layer) { return std::string(checkpoint::name_of(layer.cell)); })
      .def_ro("batch_first", &LoadedLayer::batch_first)
      .def_prop_ro("input_size", &LoadedLayer::input_size)
      .def_prop_ro("hidden_size", &LoadedLayer::hidden_size)
      .def_prop_ro("state_size", &LoadedLayer::state_size)
      .def_prop_ro("output_size", &LoadedLayer::output_size)
      .def_prop_ro("layers", &LoadedLayer::layers)
      .def_prop_ro("directions", &LoadedLayer::directions)
      .def_prop_ro("workspace_width", &LoadedLayer::workspace_width);
}

}  // namespace gatefold::python
