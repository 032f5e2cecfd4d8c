#include "files/file_io.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "catch.hpp"
#include "support.hpp"

namespace gatefold::cli::test {
namespace {

TEST_CASE("a replaced output keeps its permissions", "[command]") {
  const auto mode = static_cast<std::filesystem::perms>(GENERATE(0600, 0664, 0440));
  const Folder folder;
  std::filesystem::permissions(folder.write("out", "earlier result"), mode);
  write_atomically(folder.path("out"), {});
  CHECK(folder.read("out").empty());
  CHECK(std::filesystem::status(folder.path("out")).permissions() == mode);
}

TEST_CASE("an interrupted write leaves the earlier file and no other", "[command]") {
  const int signal = GENERATE(SIGINT, SIGTERM, SIGHUP);
  const Folder folder;
  folder.write("out", "earlier result");
  const std::byte one{};
  const std::vector<std::span<const std::byte>> seconds_of_writing(1 << 22, {&one, 1});
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    std::signal(signal, SIG_DFL);
    write_atomically(folder.path("out"), seconds_of_writing);
    _exit(0);
  }
  int status = 0;
  while (folder.file_count() == 1) REQUIRE(waitpid(child, &status, WNOHANG) == 0);
  kill(child, signal);
  waitpid(child, &status, 0);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == signal));
  CHECK(folder.read("out") == "earlier result");
  CHECK(folder.file_count() == 1);
}

}  // namespace
}  // namespace gatefold::cli::test
