#include "files/tensor_files.hpp"

#include <algorithm>

#include "refuse.hpp"

namespace gatefold::cli {
namespace {

Tensor flat(const checkpoint::Array& array) {
  Tensor tensor(array.type, {std::ssize(array.bytes) / size_of(array.type)});
  std::ranges::copy(array.bytes, tensor.bytes().begin());
  return tensor;
}

}  // namespace

Tensor TensorFiles::load_flat(const std::string& name, DataType type) const {
  if (dtype(name) == "BOOL") refuse("{} is BOOL, but must hold numbers", name);
  return flat(read(name, type));
}

Tensor TensorFiles::load(const std::string& name, DataType type, const Shape& expected, std::string_view axes) const {
  require_shape(name, expected, axes);
  return load_flat(name, type).with_layout(reference::dense_layout(type, expected));
}

Tensor TensorFiles::load_optional(const std::string& name, DataType type, const Shape& expected,
                                  std::string_view axes) const {
  return has(name) ? load(name, type, expected, axes) : Tensor{};
}

Tensor TensorFiles::load_unconverted(const std::string& name, const Shape& expected, std::string_view axes) const {
  return has(name) ? load(name, floating_type(name), expected, axes) : Tensor{};
}

Tensor TensorFiles::load_flags(const std::string& name, const Shape& expected, std::string_view axes) const {
  if (!has(name)) return {};
  require_shape(name, expected, axes);
  return flat(read(name, DataType::i32)).with_layout(reference::dense_layout(DataType::i32, expected));
}

}  // namespace gatefold::cli
