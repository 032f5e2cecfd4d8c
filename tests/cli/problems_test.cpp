#include "files/problems.hpp"

#include "catch.hpp"
#include "speed/jobs.hpp"
#include "support.hpp"

namespace gatefold::cli::test {
namespace {

TEST_CASE("a problem file saved on Windows reads the same", "[readers]") {
  const Folder folder;
  const auto problems = read_problem_file(
      folder.write("p.json", "\xEF\xBB\xBF[\r\n{\"op\": \"sum\", \"inputs\": 3,\r\n\"elements\": 7}\r\n]\r\n"));
  REQUIRE(problems.size() == 1);
  CHECK(problems[0].name == "sum-1");
  CHECK(std::get<SumProblem>(problems[0].operation).elements == 7);
}

TEST_CASE("optional keys reach the problem", "[readers]") {
  const auto problems = parse_problems(R"([
    {"name": "g", "op": "gru", "steps": 1, "batch": 2, "input": 3, "hidden": 4, "layers": 5, "directions": 2,
     "linear_before_reset": 0, "attention": true, "lengths": true, "merge": "sum", "clip": 0.5,
     "gate_activation": "hard_sigmoid:0.25", "activation": "relu", "dtype": "bf16", "config": "backend=cpu,tile_m=6"},
    {"op": "gemm", "n": 8.0, "k": 0.9e1, "rows": [0, 2], "b_layout": "kn", "c": true},
    {"op": "gemm", "groups": [[1, 2, 3]]},
    {"op": "lstm", "steps": 9, "batch": 1, "input": 1, "hidden": 4, "projection": 3, "length": 2, "mask": true,
     "resets": true, "backward": true},
    {"op": "gemm", "n": 2, "k": 9, "rows": [1], "weights": "f16", "activation": "swiglu"},
    {"op": "experts", "experts": 2, "tokens": 1, "top_k": 1, "hidden": 256, "intermediate": 512, "weights": "q6_k",
     "activation": "clamped_swiglu", "router": true}])");
  const auto& gru = std::get<RecurrentProblem>(problems[0].operation);
  CHECK(Shape{gru.steps, gru.batch, gru.input, gru.hidden, gru.layers} == Shape{1, 2, 3, 4, 5});
  CHECK((gru.attention && gru.lengths && gru.options.linear_before_reset == false));
  CHECK(gru.options.direction == Direction::bidirectional);
  CHECK(gru.options.merge == Merge::sum);
  CHECK(gru.options.clip == 0.5F);
  CHECK(gru.options.gate_activation.slope == 0.25F);
  CHECK(gru.options.activation.function == Activation::relu);
  CHECK(problems[0].type == DataType::bf16);
  CHECK(problems[0].config == Config{.backend = Backend::cpu, .tile_m = 6});
  const auto& ragged = std::get<GemmProblem>(problems[1].operation);
  CHECK((ragged.ragged && ragged.b_is_kn && ragged.has_c));
  CHECK(ragged.groups.at(1) == std::array<std::int64_t, 3>{2, 8, 9});
  CHECK_FALSE(std::get<GemmProblem>(problems[2].operation).ragged);
  const auto& lstm = std::get<RecurrentProblem>(problems[3].operation);
  CHECK(problems[3].op() == "lstm");
  CHECK((lstm.projection == 3 && lstm.length == 2 && lstm.mask && lstm.resets && lstm.backward));
  const auto& packed = std::get<GemmProblem>(problems[4].operation);
  CHECK((packed.weights.value().type == DataType::f16 && packed.activation == Activation::swiglu));
  const auto& layer = std::get<ExpertsProblem>(problems[5].operation);
  CHECK((layer.weights.format == WeightFormat::q6_k && layer.activation == Activation::clamped_swiglu && layer.router));
}

TEST_CASE("a bad problem is refused with its place, key and value", "[readers]") {
  const std::string gru = R"({"op": "gru", "steps": 1, "batch": 1, "input": 1, "hidden": 1, )";
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"([{"name": "s", "op": "sum", "inputs": 1, "elemnts": 1}])", R"(problem 1 ("s"): unknown key "elemnts")"},
      {R"({"op": "sum", "inputs": 1})", "\"elements\" is missing"},
      {R"({"op": "sum", "inputs": "2", "elements": 1})", "inputs: \"2\" is not a whole number"},
      {R"({"op": "sum", "inputs": 1, "elements": 18446744073709551615})", "from 1 to 1099511627776"},
      {R"({"op": "sum", "inputs": 1, "inputs": 2})", "given twice"},
      {R"({"op": "sum", "inputs": 2.5})", "inputs: 2.5 is not a whole number"},
      {R"({"op": "conv"})", "\"conv\" is not one of"},
      {R"({"op": "lstm", "attention": true})", "unknown key \"attention\""},
      {gru + R"("projection": 1})", "unknown key \"projection\""},
      {gru + R"("length": 2})", "length: 2 is not a whole number from 0 to 1"},
      {gru + R"("length": 1, "lengths": true})", "either length or lengths"},
      {R"({"op": "gemm", "n": 1, "k": 1, "rows": [1073741824, 1]})", "add up to 1073741825"},
      {R"({"op": "gemm", "n": 1, "groups": [[1, 1, 1]]})", "either groups"},
      {R"({"op": "gemm", "groups": [[1, 1]]})", "[1,1] is not [m, n, k]"},
      {R"({"op": "experts", "experts": 2, "top_k": 3})", "top_k: 3 is not a whole number from 1 to 2"},
      {R"({"op": "gemm", "n": 1, "k": 96, "rows": [1], "weights": "q4_k"})", "k: 96 is not a multiple of 256"},
      {R"({"op": "gemm", "n": 1, "k": 1, "rows": [1], "weights": "q2_k"})", "weights: 'q2_k' is not one of"},
      {R"({"op": "gemm", "n": 1, "k": 1, "rows": [1], "activation": "swiglu"})", "n: 1 is odd"},
      {R"({"op": "gemm", "groups": [[1, 1, 1]], "weights": "fp8"})", "weights cannot be given with groups"},
      {R"({"op": "gemm", "n": 1, "k": 1, "rows": [1], "weights": "fp8", "weight_gradient": true})",
       "weights cannot be given with weight_gradient"},
      {R"({"op": "experts", "experts": 1, "tokens": 1, "top_k": 1, "hidden": 128, "intermediate": 64, "weights": "int4"})",
       "intermediate: 64 is not a multiple of 128"},
      {gru + R"("directions": 3})", "directions: 3"},
      {gru + R"("clip": -1})", "clip: -1"},
      {gru + R"("lengths": "yes"})", "not true or false"},
      {gru + R"("activation": "relu:2"})", "only hard_sigmoid"},
      {gru + R"("activation": "hard_sigmoid:0,2"})", "not a finite number"},
      {gru + R"("config": "tile_q=1"})", "tile_q"},
      {"[]", "one or more problems"},
      {"[3]", "not an object"},
      {"[\n{},]", "line 2"},
      {std::string(100000, '['), "nested"}};
  for (const auto& [text, message] : cases) CHECK_THROWS_WITH(parse_problems(text), ContainsSubstring(message));
  const Folder folder;
  CHECK_THROWS_WITH(read_problem_file(folder.write("big", std::string(max_problem_file_bytes + 1, ' '))),
                    ContainsSubstring("big: is larger"));
}

TEST_CASE("jobs follow --only, and a problem's own type wins", "[readers]") {
  const std::vector<Problem> problems{{"a", SumProblem{}}, {"b", SumProblem{}, DataType::f16}, {"c", SumProblem{}}};
  std::vector<std::string> jobs;
  for (const Job& job : select_jobs(problems, {.only = {"a", "b"}, .types = {DataType::f32, DataType::bf16}})) {
    jobs.push_back(job.problem.name + " " + std::string(to_string(job.type)));
  }
  CHECK(jobs == std::vector<std::string>{"a f32", "a bf16", "b f16"});
  CHECK_THROWS_WITH(select_jobs(problems, {.only = {"d"}}), "--only: 'd' is not one of a, b, c");
}

}  // namespace
}  // namespace gatefold::cli::test
