// Work-groups may wait for each other only once the device has shown that they see each other's stores.

#include "backend/few_rows.hpp"
#include "dispatch/settings.hpp"
#include "rnn/candidates.hpp"
#include "runtime/submission.hpp"

namespace gatefold::detail {
namespace {

void run_relay(const Context& context, Backend backend) {
  constexpr int rounds = 16;
  constexpr int spin_limit = 100'000;
  constexpr int chunk_words = 4;
  const Index work_groups = figures_of(context.device()).cores;
  std::vector<std::uint32_t> history(rounds * work_groups * chunk_words, UINT32_MAX);
  const Buffer buffer(context, std::as_bytes(std::span(history)));
  Program program{"rnn/driver/exchange_probe.cl"};
  define_architecture(program, backend, 0, context.device());
  program.define({{"ROUNDS", rounds}});
  program.newest_language = context.device().device_atomics;

  Stream stream(context);
  Submission submission(stream.state(), {});
  submission.launch(stream.state().kernel(program, "relay"), {work_groups, 1}, {buffer.get(), spin_limit});
  stream.read(buffer, std::as_writable_bytes(std::span(history)));
  if (std::ranges::count(history, rounds) != work_groups * chunk_words) {
    throw Error("its work-groups do not see each other's stores in time");
  }
}

}  // namespace

std::string why_unusable(const RnnProblem& /*problem*/, const Context& context, const Config& config) {
  if (config.strategy != Strategy::resident) return {};
  if (context.state()->settings().spin_limit < 0) return "GATEFOLD_WAIT_LIMIT is off";
  // Ordered atomics need no proof, and a CPU, whose threads may start late, is expected to recover.
  const BackendTraits& traits = traits_of(traits_of(config.backend).helper.value_or(config.backend));
  if (traits.orders_work_groups || !context.device().is_gpu) return {};
  return context.state()->known_answer("exchange", [&] { run_relay(context, config.backend); });
}

}  // namespace gatefold::detail
