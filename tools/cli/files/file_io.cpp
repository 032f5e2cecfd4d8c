#include "files/file_io.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <random>
#include <system_error>

#include "refuse.hpp"

namespace gatefold::cli {
namespace {

/// Holds back the signals that end a process, and raises the one that came when it is destroyed. Blocking them would
/// not do, since a driver's threads would take them.
class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction record {};
    record.sa_handler = [](int signal) { received = signal; };
    record.sa_flags = SA_RESTART;
    for (std::size_t i = 0; i < signals.size(); ++i) {
      sigaction(signals[i], nullptr, &earlier_[i]);
      if (earlier_[i].sa_handler != SIG_IGN) sigaction(signals[i], &record, nullptr);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &earlier_[i], nullptr);
    if (const int signal = received.exchange(0)) std::raise(signal);
  }

  static inline std::atomic<int> received = 0;

 private:
  static constexpr std::array signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};
  std::array<struct sigaction, signals.size()> earlier_{};
};

/// This and the next return false with `errno` set.
bool write_unless_interrupted(int file, std::span<const std::byte> bytes) {
  constexpr std::size_t bytes_between_checks = 1 << 20;
  while (!bytes.empty() && DeferredSignals::received == 0) {
    const ssize_t count = write(file, bytes.data(), std::min(bytes.size(), bytes_between_checks));
    if (count < 0) return false;
    bytes = bytes.subspan(count);
  }
  errno = EINTR;
  return bytes.empty();
}

/// A group that the user may not give files to is replaced by one that gets no rights.
bool copy_access(int file, const struct stat& old) {
  const bool same_group =
      fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
  return fchmod(file, old.st_mode & (same_group ? 0777 : 0707)) == 0;
}

}  // namespace

void write_atomically(const std::filesystem::path& path, std::span<const std::span<const std::byte>> pieces) {
  // Renaming would replace a link or a device instead of writing through it.
  std::error_code unresolved;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, unresolved);
  if (unresolved) refuse("{}: cannot be written: {}", path.string(), unresolved.message());
  struct stat old {};
  const bool replaces = stat(target.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) refuse("{}: exists and is not a regular file", path.string());

  const DeferredSignals until_tidy;
  const auto partial = target.parent_path() / fmt::format(".gatefold-{:08x}.partial", std::random_device{}());
  const int file = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? old.st_mode & 0700 : 0666);
  if (file < 0) refuse("{}: cannot be written: {}", path.string(), std::strerror(errno));
  bool written = !replaces || copy_access(file, old);
  for (const auto piece : pieces) written = written && write_unless_interrupted(file, piece);
  written = written && fsync(file) == 0;
  written = close(file) == 0 && written;
  if (written && std::rename(partial.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  std::remove(partial.c_str());
  throw std::system_error(cause, std::generic_category(), path.string() + ": writing failed");
}

void finish_standard_output() {
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "writing standard output failed");
  if (std::ferror(stdout) != 0) throw Error("writing standard output failed");
}

}  // namespace gatefold::cli
