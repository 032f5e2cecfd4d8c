#include "files/safetensors.hpp"

#include <nlohmann/json.hpp>

#include "checkpoint/safetensors.hpp"
#include "files/file_io.hpp"

namespace gatefold::cli {

void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  nlohmann::json header = nlohmann::json::object();
  std::vector<std::span<const std::byte>> pieces(2);
  std::size_t position = 0;
  for (const auto& [name, shape, elements] : tensors) {
    const std::size_t end = position + elements.bytes().size();
    header[name] = {
        {"dtype", checkpoint::stored_name(elements.type())}, {"shape", shape}, {"data_offsets", {position, end}}};
    pieces.push_back(elements.bytes());
    position = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // Readers that map the file expect aligned data.
  const std::uint64_t length = text.size();
  pieces[0] = std::as_bytes(std::span(&length, 1));
  pieces[1] = std::as_bytes(std::span(text));
  write_atomically(path, pieces);
}

}  // namespace gatefold::cli
