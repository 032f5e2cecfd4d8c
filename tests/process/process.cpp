#include "process/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

namespace gatefold::test {
namespace {

// An ICD loader may cut this list short in place as it reads it, and a child would then see only the first driver.
const std::string drivers_at_start = [] {
  const char* drivers = std::getenv("OCL_ICD_FILENAMES");
  return drivers != nullptr ? std::string("OCL_ICD_FILENAMES=") + drivers : std::string();
}();

}  // namespace

Folder::Folder() {
  std::string pattern = std::filesystem::temp_directory_path() / "gatefold-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category(), pattern);
  root_ = pattern;
}

Folder::~Folder() { std::filesystem::remove_all(root_); }

std::string Folder::read(const std::string& name) const {
  std::ostringstream contents;
  contents << std::ifstream(path(name), std::ios::binary).rdbuf();
  return contents.str();
}

std::size_t Folder::file_count() const { return std::distance(std::filesystem::directory_iterator(root_), {}); }

std::string Folder::write(const std::string& name, const std::string& contents) const {
  std::ofstream(path(name), std::ios::binary) << contents;
  return path(name);
}

Process::Process(const std::string& program, std::vector<std::string> arguments,
                 const std::vector<std::string>& settings) {
  arguments.insert(arguments.begin(), program);
  arguments.insert(arguments.begin(), settings.begin(), settings.end());
  if (!drivers_at_start.empty()) arguments.insert(arguments.begin(), drivers_at_start);
  arguments.insert(arguments.begin(), "env");
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const std::string out = streams_.path("out");
  const std::string err = streams_.path("err");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, 0600);
  const int status = posix_spawnp(&child_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) throw std::system_error(status, std::generic_category(), program);
}

Process::~Process() {
  if (child_ == 0) return;
  send(SIGKILL);
  wait();
}

void Process::send(int signal) const {
  if (child_ != 0) kill(child_, signal);
}

Outcome Process::wait() {
  int status = 0;
  waitpid(std::exchange(child_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), streams_.read("out"), streams_.read("err")};
}

}  // namespace gatefold::test
