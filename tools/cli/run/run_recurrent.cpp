#include "checkpoint/names.hpp"
#include "checkpoint/stored_network.hpp"
#include "device_arrays.hpp"
#include "refuse.hpp"
#include "run/run.hpp"

namespace gatefold::cli {
namespace {

/// The names that frameworks and their users give the inputs of a recurrent layer.
bool looks_like_input(const LooseName& name) {
  return name.is({"h", "h0", "hx", "hin", "hinit", "inith", "hidden", "hiddenstate", "state", "states", "initstate"}) ||
         name.is({"c", "c0", "cx", "cin", "cinit", "initc", "cell", "cellstate"}) ||
         name.is({"len", "lens", "length", "lengths", "xlens", "xlengths", "inputlengths", "batchsizes"}) ||
         name.is(
             {"mask", "masks", "paddingmask", "attentionmask", "reset", "resets", "done", "dones", "episodestarts"}) ||
         name.is({"attention", "attentions", "attentionscore", "attentionscores", "staterows", "dy", "dhn", "dcn"}) ||
         name.starts_with({"initialh", "initialc", "initialstate", "srciter", "seqlen", "sequencelen"});
}

TensorNames inputs_of(CellKind cell, bool backward) {
  TensorNames names{"x", "h0", "lengths", "mask", "resets"};
  if (cell == CellKind::gru) names.insert("attention");
  if (cell == CellKind::lstm) names.insert("c0");
  if (backward) names.insert({"dy", "dh_n"});
  if (backward && cell == CellKind::lstm) names.insert("dc_n");
  return names;
}

}  // namespace

std::vector<NamedTensor> run_recurrent(const TensorFiles& files, const RunRecurrentOptions& options,
                                       const Target& target) {
  const DataType type = options.type.value_or(files.floating_type("x"));
  LoadOptions request = options.layer;
  request.type = type;
  request.backend = forced_backend(target.prefer);
  const checkpoint::StoredNetwork stored = load_network(files, request);
  const CellKind cell = stored.cell;
  const TensorNames taken = inputs_of(cell, options.backward);
  refuse_strays(
      files, taken,
      [&](std::string_view name) {
        return looks_like_input(LooseName(name)) ||
               (name.starts_with(request.prefix) && looks_like_input(LooseName(name.substr(request.prefix.size()))));
      },
      fmt::format("the inputs of 'run {}{}' are {}, without a prefix", checkpoint::name_of(cell),
                  options.backward ? " --backward" : "", fmt::join(taken, ", ")));

  const bool batch_first = stored.batch_first;
  const std::string_view x_axes = batch_first ? "[N, T, I]" : "[T, N, I]";
  const std::string_view frame_axes = batch_first ? "[N, T]" : "[T, N]";
  const Shape& outer = files.shape("x", 3, x_axes);
  const Shape frames{outer[0], outer[1]};
  const std::int64_t steps = outer[batch_first ? 1 : 0];
  const std::int64_t batch = outer[batch_first ? 0 : 1];
  const Shape h_shape{std::ssize(stored.cells), batch, stored.state};
  const Shape c_shape{h_shape[0], batch, stored.hidden};
  const Tensor x = files.load("x", type, {outer[0], outer[1], stored.input}, x_axes);
  const Shape y_shape{outer[0], outer[1], stored.output()};
  const std::string_view h_axes = stored.state == stored.hidden ? "[L * D, N, H]" : "[L * D, N, P]";
  const Tensor h0 = files.load_optional("h0", DataType::f32, h_shape, h_axes);
  const Tensor c0 = files.load_optional("c0", DataType::f32, c_shape, "[L * D, N, H]");
  const Tensor dy = files.load_optional("dy", type, y_shape, "that of y");
  const Tensor dh_n = files.load_optional("dh_n", DataType::f32, h_shape, h_axes);
  const Tensor dc_n = files.load_optional("dc_n", DataType::f32, c_shape, "[L * D, N, H]");
  const Tensor mask = files.load_flags("mask", frames, frame_axes);
  const Tensor resets = files.load_flags("resets", frames, frame_axes);
  const Tensor attention = files.load_unconverted("attention", frames, frame_axes);
  const Tensor lengths = files.load_optional("lengths", DataType::i32, {batch}, "[N]");
  check_range("lengths", lengths, 0, steps, "the steps of x");
  announce(files, taken, fmt::format("{}; steps {}, batch {}", stored.describe(), steps, batch));

  Stream stream{Context(target.device)};
  DeviceArrays arrays(stream);
  for (const auto& [name, array] : stored.tensors) check_fits(stream.context(), name, array.type, array.shape);
  const LoadedLayer network = stored.pack(stream);
  const auto time_major = [&](const View& view) {
    return batch_first && view.present() ? view.transposed(0, 1) : view;
  };
  const View y = arrays.allocate("y", type, y_shape);
  const View h_n = arrays.allocate("h_n", type, h_shape);
  const View c_n = cell == CellKind::lstm ? arrays.allocate("c_n", type, c_shape) : View{};
  RecurrentSequence sequence{.x = time_major(arrays.upload("x", x)),
                             .y = time_major(y),
                             .h0 = arrays.upload("h0", h0),
                             .h_n = h_n,
                             .lengths = arrays.upload("lengths", lengths),
                             .attention = time_major(arrays.upload("attention", attention)),
                             .mask = time_major(arrays.upload("mask", mask)),
                             .resets = time_major(arrays.upload("resets", resets)),
                             .c0 = arrays.upload("c0", c0),
                             .c_n = c_n};
  if (options.backward)
    sequence.workspace = arrays.allocate("the workspace", type, {steps, batch, network.workspace_width()});
  // A forced configuration is the backward pass's, if there is one.
  network.run(stream, sequence, {.prefer = options.backward ? without_config(target.prefer) : target.prefer});
  std::vector results{fetch(stream, "y", y), fetch(stream, "h_n", h_n)};
  if (c_n.present()) results.push_back(fetch(stream, "c_n", c_n));
  if (!options.backward) return results;

  std::map<std::string, View> of_weights;
  for (const auto& [name, array] : stored.tensors) of_weights[name] = arrays.allocate(name, DataType::f32, array.shape);
  const std::vector<CellWeights> arranged = stored.arrange(of_weights);
  const View dx = arrays.allocate("dx", type, outer);
  const RecurrentGradients gradients{.dy = time_major(arrays.upload("dy", dy)),
                                     .dh_n = arrays.upload("dh_n", dh_n),
                                     .dc_n = arrays.upload("dc_n", dc_n),
                                     .dx = time_major(dx),
                                     .dh0 = arrays.allocate("dh0", type, h_shape),
                                     .dc0 = c_n.present() ? arrays.allocate("dc0", type, c_shape) : View{},
                                     .weights = arranged};
  network.backward(stream, sequence, gradients, {.prefer = target.prefer});
  results.push_back(fetch(stream, "dx", dx));
  results.push_back(fetch(stream, "dh0", gradients.dh0));
  if (c_n.present()) results.push_back(fetch(stream, "dc0", gradients.dc0));
  for (const auto& [name, view] : of_weights) results.push_back(fetch(stream, "grad." + name, view));
  return results;
}

}  // namespace gatefold::cli
