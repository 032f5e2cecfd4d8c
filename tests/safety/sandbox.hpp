// Files and settings of a test's own, for this process and its children.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "process/process.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {

/// While it lives, new contexts keep their programs in `cache` and their tuning in `tuning.json`, and log nothing.
class Sandbox : public Folder {
 public:
  Sandbox();
  ~Sandbox();

  /// Changes an environment variable until the sandbox ends.
  void set(const std::string& variable, const std::string& value);
  /// The names of the files in a folder of the sandbox, as `read` takes them.
  [[nodiscard]] std::vector<std::string> files_in(const std::string& folder) const;

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

/// This program, running the hidden test case of that name.
struct Child : Process {
  explicit Child(const std::string& test_case, const std::vector<std::string>& settings = {});
};

/// The call with the program that compiles quickest.
inline const SumCase tiny_sum{.shape = {5}, .inputs = 1};

/// Checks `tiny_sum` on a new context, and returns what that took.
Statistics sum_on_new_context();

}  // namespace gatefold::test
