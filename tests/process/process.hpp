// Temporary folders and child processes.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

namespace gatefold::test {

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
  /// Returns the file's path.
  std::string write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path root_;
};

struct Outcome {
  int exit_code;  ///< Minus the signal, if one ended the process.
  std::string out;
  std::string err;
};

/// A child process, which is killed with this object.
class Process {
 public:
  /// `settings` change the environment, as `NAME=value`.
  Process(const std::string& program, std::vector<std::string> arguments, const std::vector<std::string>& settings);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void send(int signal) const;
  Outcome wait();

 private:
  Folder streams_;
  pid_t child_ = 0;
};

}  // namespace gatefold::test
