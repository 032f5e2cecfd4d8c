#include "safety/sandbox.hpp"

#include <cstdlib>

#include "support/checks.hpp"

namespace gatefold::test {

Sandbox::Sandbox() {
  set("GATEFOLD_CACHE_DIR", path("cache"));
  set("GATEFOLD_TUNING_FILE", path("tuning.json"));
  set("GATEFOLD_LOG", "");
  set("GATEFOLD_DUMP_DIR", "");
}

Sandbox::~Sandbox() {
  for (const auto& [variable, value] : saved_) {
    if (value) {
      setenv(variable.c_str(), value->c_str(), 1);
    } else {
      unsetenv(variable.c_str());
    }
  }
}

void Sandbox::set(const std::string& variable, const std::string& value) {
  const char* old = std::getenv(variable.c_str());
  saved_.try_emplace(variable, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
  setenv(variable.c_str(), value.c_str(), 1);
}

std::vector<std::string> Sandbox::files_in(const std::string& folder) const {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(path(folder))) {
    names.push_back(folder / file.path().filename());
  }
  return names;
}

Child::Child(const std::string& test_case, const std::vector<std::string>& settings)
    : Process(std::filesystem::read_symlink("/proc/self/exe"), {test_case}, settings) {}

Statistics sum_on_new_context() {
  Stream stream{Context()};
  check(SumTester(stream, tiny_sum));
  return stream.context().statistics();
}

}  // namespace gatefold::test
