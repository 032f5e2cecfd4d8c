#include "support.hpp"

namespace gatefold::cli::test {

std::string Folder::write_tensors(const std::string& name, const std::vector<NamedTensor>& tensors) const {
  write_safetensors(path(name), tensors);
  return path(name);
}

NamedTensor named(std::string name, const Shape& shape, const std::vector<double>& values, DataType type) {
  return {std::move(name), shape, values.empty() ? Tensor(type, shape) : Tensor(type, shape, values)};
}

NamedTensor named_random(std::string name, const Shape& shape) {
  NamedTensor tensor = named(std::move(name), shape);
  tensor.elements.fill_random(std::hash<std::string>{}(tensor.name), -0.5, 0.5);
  return tensor;
}

std::string file_with(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

Command::Command(const Folder& folder, const std::vector<std::string>& arguments)
    : Process(GATEFOLD_COMMAND, arguments, {"GATEFOLD_TUNING_FILE=" + folder.path("tuning.json")}) {}

}  // namespace gatefold::cli::test
