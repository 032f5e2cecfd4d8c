// Files and child processes for the command's tests.
#pragma once

#include <string>
#include <vector>

#include "files/safetensors.hpp"
#include "process/process.hpp"

namespace gatefold::cli::test {

using gatefold::test::Outcome;

struct Folder : gatefold::test::Folder {
  /// Returns the file's path.
  std::string write_tensors(const std::string& name, const std::vector<NamedTensor>& tensors) const;
};

/// Zeros if there are no `values`.
NamedTensor named(std::string name, const Shape& shape, const std::vector<double>& values = {},
                  DataType type = DataType::f32);
NamedTensor named_random(std::string name, const Shape& shape);

/// The bytes of a safetensors file.
std::string file_with(const std::string& header, const std::string& data = {});

/// The `gatefold` command as a child process, whose tuning file is the folder's `tuning.json`.
struct Command : gatefold::test::Process {
  Command(const Folder& folder, const std::vector<std::string>& arguments);
};

inline Outcome run(const Folder& folder, const std::vector<std::string>& arguments) {
  return Command(folder, arguments).wait();
}

}  // namespace gatefold::cli::test
