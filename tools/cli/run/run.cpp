#include "run/run.hpp"

#include <unistd.h>

#include "reference/transfer.hpp"
#include "refuse.hpp"

namespace gatefold::cli {

SwigluClamp ClampOptions::for_activation(Activation activation) const {
  if ((limit || slope) && activation != Activation::clamped_swiglu) {
    refuse("--swiglu-{} is for --activation clamped_swiglu", limit ? "limit" : "slope");
  }
  return {limit.value_or(SwigluClamp{}.limit), slope.value_or(SwigluClamp{}.slope)};
}

void check_range(std::string_view name, const Tensor& tensor, std::int64_t least, std::int64_t most,
                 std::string_view meaning) {
  for (std::int64_t i = 0; tensor.present() && i < tensor.size(0); ++i) {
    const auto value = static_cast<std::int64_t>(tensor.get(i));
    if (value < least || value > most) {
      refuse("{}[{}] is {}, but must be from {} to {} ({})", name, i, value, least, most, meaning);
    }
  }
}

void announce(const TensorFiles& files, const TensorNames& inputs, std::string_view operation) {
  if (isatty(STDERR_FILENO) == 0) return;
  std::vector<std::string> found = files.names();
  std::erase_if(found, [&](const std::string& name) { return !inputs.contains(name); });
  fmt::print(stderr, "{}; read {}\n", operation, fmt::join(found, ", "));
}

NamedTensor fetch(Stream& stream, std::string name, const View& result) {
  const Tensor elements = reference::download(stream, result);
  return {std::move(name), elements.shape(), elements};
}

}  // namespace gatefold::cli
