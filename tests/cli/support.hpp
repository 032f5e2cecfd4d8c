// Files and child processes for the command's tests.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "files/safetensors.hpp"

namespace gatefold::cli::test {

/// A new folder that is removed with this object.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  [[nodiscard]] std::string path(const std::string& name) const { return root_ / name; }
  [[nodiscard]] std::string read(const std::string& name) const;
  [[nodiscard]] std::size_t file_count() const;
  /// These two return the file's path.
  std::string write(const std::string& name, const std::string& contents) const;
  std::string write_tensors(const std::string& name, const std::vector<NamedTensor>& tensors) const;

 private:
  std::filesystem::path root_;
};

/// Zeros if there are no `values`.
NamedTensor named(std::string name, const Shape& shape, const std::vector<double>& values = {},
                  DataType type = DataType::f32);
NamedTensor named_random(std::string name, const Shape& shape);

/// The bytes of a safetensors file.
std::string file_with(const std::string& header, const std::string& data = {});

struct Outcome {
  int exit_code;  ///< Minus the signal, if one ended the process.
  std::string out;
  std::string err;
};

/// The `gatefold` command as a child process, whose tuning file is the folder's `tuning.json`.
class Command {
 public:
  Command(const Folder& folder, std::vector<std::string> arguments);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  void send(int signal) const;
  Outcome wait();

 private:
  Folder streams_;
  pid_t child_ = 0;
};

inline Outcome run(const Folder& folder, std::vector<std::string> arguments) {
  return Command(folder, std::move(arguments)).wait();
}

}  // namespace gatefold::cli::test
