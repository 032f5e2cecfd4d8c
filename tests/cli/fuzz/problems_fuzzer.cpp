// Any text is either refused or gives problems.
#include "files/problems.hpp"
#include "gatefold/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    gatefold::cli::parse_problems({reinterpret_cast<const char*>(data), size});
  } catch (const gatefold::InvalidArgument&) {
    // The only way in which the reader may fail.
  }
  return 0;
}
