// What the C++ peers share: random data, the timing rules and the command line.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "problem.hpp"

namespace peers {

// Uniform in [-scale, scale]; the same values on every call.
std::vector<float> random_values(size_t count, float scale = 1);

using Action = std::function<void()>;

// Finds the fastest of a peer's methods for one problem.
class Contest {
 public:
  virtual ~Contest() = default;

  // Runs `body`, which prepares a method and times it. A method that throws, crashes or hangs is reported and left
  // out. Attempts nest, and a nested attempt's name is appended to its parent's.
  virtual void attempt(const std::string& name, const Action& body) = 0;

  // Times the current attempt: the host's clock around ten of `call` and one `finish`, median of at least seven
  // rounds. Stops early on a method that cannot win.
  virtual void time(const Action& call, const Action& finish) = 0;
};

class Peer {
 public:
  virtual ~Peer() = default;
  virtual std::string device() const = 0;
  virtual void run(const Problem& problem, Dtype dtype, Contest& contest) = 0;

  // False once a fault has made the device unusable for this process.
  virtual bool healthy() const { return true; }
};

template <typename Implementation>
std::unique_ptr<Peer> open_peer(const std::string& device) {
  return std::make_unique<Implementation>(device);
}

struct PeerInfo {
  std::string name;

  // The type that `Peer::run` gets for a requested one, or nothing where the peer does not apply. Requests that map
  // to the same type share one measurement.
  std::function<std::optional<Dtype>(const Problem&, Dtype)> applies;

  // Called in a worker process. `device` is part of a device's name, or empty.
  std::function<std::unique_ptr<Peer>(const std::string& device)> open;

  // How long one preparation or round may take before it counts as hung.
  unsigned timeout_seconds = 300;
};

// The index of the first of `names` that contains `part`, in either case. Throws if none does.
size_t find_device(const std::vector<std::string>& names, const std::string& part);

// The whole of a peer's `main`.
int run_peer(int argc, char** argv, const PeerInfo& info);

}  // namespace peers
