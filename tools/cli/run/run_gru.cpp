#include "device_arrays.hpp"
#include "run/run.hpp"
#include "run/stored_gru.hpp"

namespace gatefold::cli {

std::vector<NamedTensor> run_gru(const TensorFiles& files, const RunGruOptions& options, const Target& target) {
  const DataType type = options.type.value_or(files.floating_type("x"));
  StoredGru stored = load_gru(files, options, type);
  stored.options.backend = forced_backend(target.prefer);

  const bool batch_first = options.batch_first;
  const std::string_view x_axes = batch_first ? "[N, T, I]" : "[T, N, I]";
  const Shape& outer = files.shape("x", 3, x_axes);
  const std::int64_t steps = outer[batch_first ? 1 : 0];
  const std::int64_t batch = outer[batch_first ? 0 : 1];
  const Shape state{std::ssize(stored.cells), batch, stored.hidden};
  const Tensor x = files.load("x", type, {outer[0], outer[1], stored.input}, x_axes);
  const Tensor h0 = files.load_optional("h0", type, state, "[L * D, N, H]");
  const Tensor attention =
      files.load_optional("attention", type, {outer[0], outer[1]}, batch_first ? "[N, T]" : "[T, N]");
  const Tensor lengths = files.load_optional("lengths", DataType::i32, {batch}, "[N]");
  check_range("lengths", lengths, 0, steps, "the steps of x");

  Stream stream{Context(target.device)};
  DeviceArrays arrays(stream);
  const Gru gru = pack_gru(stream, stored.cells, stored.options);
  const auto time_major = [&](const View& view) {
    return batch_first && view.present() ? view.transposed(0, 1) : view;
  };
  const View y = arrays.allocate("y", type, {outer[0], outer[1], stored.output()});
  const View h_n = arrays.allocate("h_n", type, state);
  gru.run(stream,
          {.x = time_major(arrays.upload("x", x)),
           .y = time_major(y),
           .h0 = arrays.upload("h0", h0),
           .h_n = h_n,
           .lengths = arrays.upload("lengths", lengths),
           .attention = time_major(arrays.upload("attention", attention))},
          {.prefer = target.prefer});
  return {fetch(stream, "y", y), fetch(stream, "h_n", h_n)};
}

}  // namespace gatefold::cli
