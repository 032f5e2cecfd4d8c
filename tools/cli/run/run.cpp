#include "run/run.hpp"

#include "reference/transfer.hpp"
#include "refuse.hpp"

namespace gatefold::cli {

void check_range(std::string_view name, const Tensor& tensor, std::int64_t least, std::int64_t most,
                 std::string_view meaning) {
  for (std::int64_t i = 0; tensor.present() && i < tensor.size(0); ++i) {
    const auto value = static_cast<std::int64_t>(tensor.get(i));
    if (value < least || value > most) {
      refuse("{}[{}] is {}, but must be from {} to {} ({})", name, i, value, least, most, meaning);
    }
  }
}

NamedTensor fetch(Stream& stream, std::string name, const View& result) {
  const Tensor elements = reference::download(stream, result);
  return {std::move(name), elements.shape(), elements};
}

}  // namespace gatefold::cli
