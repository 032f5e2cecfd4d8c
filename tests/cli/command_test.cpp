#include <nlohmann/json.hpp>

#include "catch.hpp"
#include "gatefold/device.hpp"
#include "support.hpp"

namespace gatefold::cli::test {
namespace {

TEST_CASE("every --help has an example, and bad usage exits with 2", "[command]") {
  const Folder folder;
  for (std::vector<std::string> words : std::vector<std::vector<std::string>>{{},
                                                                              {"devices"},
                                                                              {"run"},
                                                                              {"run", "gru"},
                                                                              {"run", "lstm"},
                                                                              {"run", "rnn"},
                                                                              {"run", "gemm"},
                                                                              {"run", "experts"},
                                                                              {"run", "sum"},
                                                                              {"bench"},
                                                                              {"check"},
                                                                              {"tune"}}) {
    const std::string example = "Example:\n  gatefold " + (words.empty() ? "" : words[0]);
    words.emplace_back("--help");
    const Outcome help = run(folder, words);
    CHECK(help.exit_code == 0);
    CHECK_THAT(help.out, ContainsSubstring(example));
    words.back() = "--no-such-option";
    CHECK(run(folder, words).exit_code == 2);
  }
  CHECK(run(folder, {}).exit_code == 2);
  CHECK(run(folder, {"tune"}).exit_code == 2);
}

TEST_CASE("output that cannot be written is a failure", "[command]") {
  for (const std::string words : {"--version", "--help", "devices --json", "bench --op sum --inputs 1 --elements 1"}) {
    const Outcome outcome =
        gatefold::test::Process("sh", {"-c", "\"$0\" " + words + " > /dev/full", GATEFOLD_COMMAND}, {}).wait();
    CHECK(outcome.exit_code == 1);
    CHECK_THAT(outcome.err, ContainsSubstring("standard output"));
  }
}

TEST_CASE("devices marks one default, and says why a back end is unavailable", "[command]") {
  const Outcome outcome = run(Folder(), {"devices", "--json"});
  REQUIRE(outcome.exit_code == 0);
  std::vector<std::string> defaults;
  for (const auto& device : nlohmann::json::parse(outcome.out)) {
    if (device.at("default") == true) defaults.push_back(device.at("name"));
    CHECK(device.at("backends").at("portable").at("available") == true);
    const auto& backends = device.at("backends");
    CHECK((backends.at("nvidia-mma").at("reason") != "" || backends.at("intel-xmx").at("reason") != ""));
  }
  CHECK(defaults == std::vector{find_device().name});
}

TEST_CASE("bench reports every problem, also after one that fails", "[command]") {
  const Folder folder;
  const std::string problems = folder.write("p.json", R"([
    {"name": "too-big", "op": "gemm", "groups": [[1073741824, 1073741824, 1073741824]]},
    {"op": "gru", "steps": 5, "batch": 3, "input": 7, "hidden": 9, "layers": 2, "directions": 2, "lengths": true},
    {"op": "lstm", "steps": 9, "batch": 3, "input": 7, "hidden": 9, "projection": 5, "mask": true, "resets": true},
    {"op": "rnn", "steps": 5, "batch": 3, "input": 7, "hidden": 9, "length": 2},
    {"op": "gemm", "n": 33, "k": 20, "rows": [5, 0, 17], "c": true, "b_layout": "kn"},
    {"op": "gemm", "groups": [[3, 5, 7], [0, 4, 4], [20, 9, 31]], "dtype": "bf16"},
    {"op": "sum", "inputs": 3, "elements": 100001, "offset": 1},
    {"op": "experts", "experts": 4, "tokens": 9, "top_k": 2, "hidden": 24, "intermediate": 16},
    {"op": "experts", "experts": 4, "tokens": 2, "top_k": 2, "hidden": 32, "intermediate": 64, "weights": "mxfp4",
     "activation": "clamped_swiglu", "router": true},
    {"op": "gemm", "n": 34, "k": 64, "rows": [5, 0, 17], "weights": "q8_0", "activation": "swiglu"},
    {"op": "gemm", "n": 33, "k": 20, "rows": [5, 0, 17], "weight_gradient": true}])");
  const Outcome outcome = run(folder, {"bench", problems, "--json"});
  INFO(outcome.err);
  CHECK(outcome.exit_code == 1);
  const auto results = nlohmann::json::parse(outcome.out);
  REQUIRE(results.size() == 11);
  CHECK(results[0].at("microseconds").is_null());
  CHECK_THAT(results[0].at("failure").get<std::string>(), ContainsSubstring("largest buffer"));
  for (std::size_t i = 1; i < results.size(); ++i) {
    REQUIRE_FALSE(results[i].contains("failure"));
    CHECK(results[i].at("microseconds") > 0);
    CHECK(results[i].at("error") > 0);
    CHECK(results[i].at("error") < (results[i].at("dtype") == "f32" ? 1e-5 : 1e-2));
    CHECK(results[i].at("device") == find_device().name);
  }
}

TEST_CASE("check reports the problems that it ran", "[command]") {
  const Outcome outcome = run(Folder(), {"check", "--only", "sum", "--dtype", "f32", "--backend", "portable"});
  INFO(outcome.err);
  CHECK(outcome.exit_code == 0);
  CHECK_THAT(outcome.out, ContainsSubstring("1 of 1 checks passed"));
}

TEST_CASE("a candidate that bench lists can be forced", "[command]") {
  const Folder folder;
  const auto bench_with = [&](const std::string& option, const std::string& value) {
    const Outcome outcome =
        run(folder, {"bench", "--op", "gemm", "--rows", "9,30", "--n", "40", "--k", "50", "--json", option, value});
    INFO(outcome.err);
    REQUIRE(outcome.exit_code == 0);
    return nlohmann::json::parse(outcome.out);
  };
  const auto sweep = bench_with("--candidates", "2");
  REQUIRE(sweep.size() == 3);
  const std::string second = sweep[2].at("config");
  CHECK(sweep[1].at("config") != second);
  CHECK(bench_with("--config", second).at(0).at("config") == second);
}

}  // namespace
}  // namespace gatefold::cli::test
