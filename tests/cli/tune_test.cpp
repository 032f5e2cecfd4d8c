#include <csignal>
#include <random>
#include <thread>

#include "catch.hpp"
#include "gatefold/error.hpp"
#include "gatefold/tuning.hpp"
#include "speed/search.hpp"
#include "support.hpp"

namespace gatefold::cli::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("the queue alternates between new families and neighbours of the best", "[tune]") {
  const Config start{.tile_m = 64};
  const Config far{.tile_m = 2};
  const Config near{.tile_m = 32};
  const Config near_far{.tile_m = 4};
  const Config other_family{.strategy = Strategy::sequence, .tile_m = 64};
  CandidateQueue queue({start, far, near_far, near, other_family}, start);
  CHECK(queue.take(start) == other_family);
  CHECK(queue.take(start) == near);
  CHECK(queue.take(start) == far);
  CHECK(queue.take(far) == near_far);
  CHECK(queue.size() == 0);
}

TEST_CASE("noise does not win a duel, and a real gain does", "[tune]") {
  std::mt19937 engine(1);
  const auto wins_in_1000 = [&](double challenger, double noise) {
    const auto disturbed = [&](double time) { return time * (1 + noise * static_cast<double>(engine()) * 0x1p-32); };
    int wins = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      Duel duel;
      while (!duel.is_over()) {
        const double first = disturbed(challenger);
        duel.add_round(first, disturbed(1));
      }
      wins += duel.challenger_won() ? 1 : 0;
    }
    return wins;
  };
  for (const double noise : {0.1, 0.5, 2.0}) CHECK(wins_in_1000(1, noise) <= 2);
  CHECK(wins_in_1000(0.95, 0.01) == 1000);
  CHECK(wins_in_1000(0.6, 0.5) == 1000);
}

TEST_CASE("the search skips and reports candidates that are wrong, idle, broken or unreliable", "[tune]") {
  const Config slow{.tile_m = 1}, wrong{.tile_m = 2}, idle{.tile_m = 3}, broken{.tile_m = 4}, right_once{.tile_m = 5},
      good{.tile_m = 6};
  Stream stream{Context()};
  Workload workload(stream);
  const View output = workload.arrays.allocate("output", DataType::f32, {1});
  workload.parts = {{}};
  workload.outputs = {output};
  workload.expect({{output, [] { return std::vector{1.0}; }}});
  int runs_of_right_once = 0;
  workload.call = [&](Stream& on, std::span<const Call> calls) {
    const Config config = calls[0].prefer.config.value();
    if (config == broken) throw DeviceError("the build failed");
    if (calls[0].action != Action::run || config == idle) return;
    if (config == slow || config == good) std::this_thread::sleep_for(config == slow ? 30ms : 3ms);
    const float value = config == wrong || (config == right_once && ++runs_of_right_once > 1) ? 2 : 1;
    on.write(output.buffer, std::as_bytes(std::span(&value, 1)));
  };

  std::vector<Config> winners;
  std::map<int, std::string> skipped;
  const SearchHooks hooks{
      .should_stop = [] { return false; },
      .on_progress = [](const SearchState&) {},
      .on_winner = [&](const Config& config) { winners.push_back(config); },
      .on_skipped = [&](const Config& config, const std::string& reason) { skipped[config.tile_m] = reason; }};
  const SearchState state = search(stream, workload, 0, slow, {slow, wrong, idle, broken, right_once, good}, hooks);
  CHECK(winners == std::vector{good});
  CHECK(state.microseconds_after < state.microseconds_before / 2);
  CHECK(state.skipped == 4);
  CHECK_THAT(skipped[wrong.tile_m], ContainsSubstring("wrong result"));
  CHECK_THAT(skipped[idle.tile_m], ContainsSubstring("wrong result"));
  CHECK_THAT(skipped[right_once.tile_m], ContainsSubstring("wrong result"));
  CHECK(skipped[broken.tile_m] == "the build failed");

  CHECK(search(stream, workload, 0, wrong, {slow}, hooks).best == slow);
  CHECK_THROWS_WITH(search(stream, workload, 0, wrong, {idle}, hooks), ContainsSubstring("no configuration"));
}

const std::vector<std::string> gemm_options{"--op", "gemm", "--rows", "256",     "--n",
                                            "256",  "--k",  "512",    "--dtype", "bf16"};

std::vector<std::string> on_gemm(std::vector<std::string> words) {
  words.insert(words.end(), gemm_options.begin(), gemm_options.end());
  return words;
}

TEST_CASE("tune names a damaged tuning file and leaves it alone", "[tune]") {
  const Folder folder;
  folder.write("tuning.json", "{\"format\": 1, ");
  const Outcome outcome = run(folder, on_gemm({"tune", "--seconds", "1"}));
  CHECK(outcome.exit_code == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(folder.path("tuning.json")));
  CHECK(folder.read("tuning.json") == "{\"format\": 1, ");
}

/// The least promising configuration for `gemm_options`, which the tuner is sure to beat.
TuningEntry poor_entry() {
  Stream stream{Context()};
  const Workload workload =
      make_workload(stream, GemmProblem{.groups = {{256, 256, 512}}}, DataType::bf16, {.backend = Backend::portable});
  const Choice choice = explain(stream, workload, preferred_calls(workload)).at(0);
  return {stream.context().device().name, choice.shape_class, to_string(choice.candidates.back())};
}

TEST_CASE("a tuner that is interrupted or killed keeps what it found, and the library uses it", "[tune]") {
  const int signal = GENERATE(SIGINT, SIGKILL);
  const Folder folder;
  const TuningEntry poor = poor_entry();
  store_tuning(folder.path("tuning.json"), poor);
  store_tuning(folder.path("tuning.json"), {"another device", poor.shape_class, poor.config});
  const std::string before = folder.read("tuning.json");

  // The later types keep the tuner busy if the first one runs out of candidates.
  const std::string problem = folder.write("p.json", R"({"op": "gemm", "rows": [256], "n": 256, "k": 512})");
  Command tuner(folder, {"tune", problem, "--dtype", "bf16,f16,f32", "--seconds", "600"});
  for (const auto end = Clock::now() + 120s; folder.read("tuning.json") == before && Clock::now() < end;) {
    std::this_thread::sleep_for(1ms);
  }
  tuner.send(signal);
  const Outcome outcome = tuner.wait();
  if (signal == SIGINT) {
    CHECK(outcome.exit_code == 0);
    CHECK_THAT(outcome.out, ContainsSubstring("interrupted") && ContainsSubstring("saved in"));
  }

  std::map<std::string, std::string> config_by_device;
  for (const TuningEntry& entry : read_tuning_file(folder.path("tuning.json"))) {
    if (entry.shape_class == poor.shape_class) config_by_device[entry.device] = entry.config;
  }
  CHECK(config_by_device.at("another device") == poor.config);
  CHECK(config_by_device.at(poor.device) != poor.config);
  CHECK_THAT(run(folder, on_gemm({"bench"})).out,
             ContainsSubstring(config_by_device.at(poor.device) + " (tuning file"));
}

}  // namespace
}  // namespace gatefold::cli::test
