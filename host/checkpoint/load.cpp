#include "checkpoint/stored_network.hpp"
#include "gatefold/checkpoint.hpp"

namespace gatefold {

LoadedLayer load_recurrent(Stream& stream, const std::filesystem::path& checkpoint, const LoadOptions& options,
                           const Call& call) {
  const checkpoint::TensorFiles files(std::vector{checkpoint.string()});
  return load_network(files, options).pack(stream, call);
}

LoadedLayer load_recurrent(Stream& stream, std::span<const std::byte> checkpoint, const LoadOptions& options,
                           const Call& call) {
  return load_network(checkpoint::TensorFiles::in_memory(checkpoint), options).pack(stream, call);
}

}  // namespace gatefold
