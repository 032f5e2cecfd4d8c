// Any bytes are either refused or give tensors that can be read in full.
#include <cstdlib>
#include <sstream>

#include "checkpoint/safetensors.hpp"
#include "gatefold/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gatefold;
  std::istringstream file(std::string(data, data + size));
  try {
    for (const auto& [name, stored] : checkpoint::read_header(file).tensors) {
      if (stored.position + stored.bytes > static_cast<std::int64_t>(size)) std::abort();
      if (const auto type = checkpoint::natural_type(stored)) {
        checkpoint::read_elements(file, stored, *type == DataType::f32 ? DataType::f16 : *type);
      }
    }
  } catch (const InvalidArgument&) {
    // The only way in which the reader may fail.
  }
  return 0;
}
