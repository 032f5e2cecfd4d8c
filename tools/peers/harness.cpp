#include "harness.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "supervisor.hpp"

namespace peers {
namespace {

using Json = nlohmann::ordered_json;

constexpr Dtype kDtypes[] = {Dtype::f32, Dtype::f16, Dtype::bf16};

bool has(const std::vector<std::string>& list, const std::string& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

void add_cases(const Json& entry, const Options& options, const PeerInfo& info, std::vector<Case>& cases) {
  const Problem problem = read_problem(entry);
  for (const Dtype measured : kDtypes) {
    Case added{entry.at("name"), entry.at("op"), problem, measured};
    for (const Dtype asked : kDtypes) {
      if (has(options.dtypes, name_of(asked)) && info.applies(problem, asked) == measured) {
        added.reported_as.push_back(asked);
      }
    }
    if (!added.reported_as.empty()) cases.push_back(std::move(added));
  }
}

std::vector<Case> read_cases(const Options& options, const PeerInfo& info) {
  std::vector<Case> cases;
  for (const std::string& file : options.files) {
    std::string where = file;
    try {
      const Json entries = Json::parse(std::ifstream(file));
      if (!entries.is_array()) throw std::invalid_argument("not a JSON list");
      for (const Json& entry : entries) {
        where = file;
        const std::string name = entry.at("name");
        where += ": " + name;
        if (options.only.empty() || has(options.only, name)) add_cases(entry, options, info, cases);
      }
    } catch (const std::exception& error) {
      throw std::invalid_argument(where + ": " + error.what());
    }
  }
  return cases;
}

// Returns whether every case has a time.
bool print_results(const PeerInfo& info, const std::vector<Case>& cases) {
  bool complete = true;
  Json results = Json::array();
  for (const Case& done : cases) {
    if (done.best_us == kNever) {
      std::cerr << done.name << ' ' << name_of(done.dtype) << ": no result\n";
      complete = false;
      continue;
    }
    for (const Dtype dtype : done.reported_as) {
      results.push_back({{"name", done.name},
                         {"op", done.op},
                         {"dtype", name_of(dtype)},
                         {"device", done.device},
                         {"microseconds", done.best_us},
                         {"peer", info.name},
                         {"method", done.method}});
    }
  }
  std::cout << results.dump(2) << std::endl;
  return complete;
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace

std::vector<float> random_values(size_t count, float scale) {
  constexpr size_t kPeriod = 65521;  // A prime, so that the rows of a matrix differ.
  std::minstd_rand engine;
  std::uniform_real_distribution<float> uniform(-scale, scale);
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = i < kPeriod ? uniform(engine) : values[i - kPeriod];
  return values;
}

size_t find_device(const std::vector<std::string>& names, const std::string& part) {
  std::string found;
  for (size_t i = 0; i < names.size(); ++i) {
    if (lower_case(names[i]).find(lower_case(part)) != std::string::npos) return i;
    found += "\n  " + names[i];
  }
  throw std::invalid_argument("--device is '" + part + "', which is not part of any device's name:" + found);
}

int run_peer(int argc, char** argv, const PeerInfo& info) {
  Options options;
  options.timeout_seconds = info.timeout_seconds;
  CLI::App app("Times " + info.name + " on Gatefold problem files and prints a JSON list");
  const auto add_list = [&](const char* name, std::vector<std::string>& list, const char* help) {
    return app.add_option(name, list, help)->delimiter(',')->allow_extra_args(false);
  };
  app.add_option("files", options.files, "Problem files")->required()->check(CLI::ExistingFile);
  add_list("--dtype", options.dtypes, "Types, comma-separated (default f32)")
      ->check(CLI::IsMember({"f32", "f16", "bf16"}));
  add_list("--only", options.only, "Run only the problems with these names");
  add_list("--skip", options.skip, "Leave out methods whose name contains one of these");
  app.add_option("--device", options.device, "Part of a device's name");
  app.add_option("--timeout", options.timeout_seconds, "Seconds after which a method counts as hung")
      ->capture_default_str();
  try {
    app.parse(argc, argv);
    std::vector<Case> cases = read_cases(options, info);
    const bool reached = cases.empty() || supervise(options, info, cases);
    return print_results(info, cases) && reached ? 0 : 1;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << info.name << ": " << error.what() << '\n';
    return dynamic_cast<const std::invalid_argument*>(&error) ? 2 : 1;
  }
}

}  // namespace peers
