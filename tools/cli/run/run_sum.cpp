#include "device_arrays.hpp"
#include "gatefold/sum.hpp"
#include "refuse.hpp"
#include "run/run.hpp"

namespace gatefold::cli {

std::vector<NamedTensor> run_sum(const TensorFiles& files, std::optional<DataType> output_type, const Target& target) {
  const int count = files.count_numbered("x");
  const Shape& shape = files.shape("x0");
  TensorNames taken{"scales"};
  for (int i = 0; i < count; ++i) taken.insert(fmt::format("x{}", i));
  refuse_strays(
      files, taken,
      [](std::string_view text) {
        const LooseName name(text);
        return name.varies({"x", "scale", "scales"}) || name.is({"weights", "coefficients", "alpha", "bias"});
      },
      "a sum takes x0, x1, ... and scales");
  std::vector<float> scales;
  if (files.has("scales")) {
    const std::vector<double> values = files.load("scales", DataType::f32, {count}, "[inputs]").values();
    scales.assign(values.begin(), values.end());
  }
  announce(files, taken, fmt::format("sum: inputs {}, shape {}", count, shape));

  Stream stream{Context(target.device)};
  DeviceArrays arrays(stream);
  std::vector<View> inputs;
  for (int i = 0; i < count; ++i) {
    const std::string name = fmt::format("x{}", i);
    if (files.shape(name) != shape)
      refuse("{} is {}, but must have the shape of x0, {}", name, files.shape(name), shape);
    inputs.push_back(arrays.upload(name, files.load_flat(name, files.floating_type(name))));
  }
  const View y = arrays.allocate("y", output_type.value_or(inputs[0].type), {inputs[0].elements()});
  sum(stream, {inputs, scales, y}, {.prefer = target.prefer});
  return {{"y", shape, reference::download(stream, y)}};
}

}  // namespace gatefold::cli
