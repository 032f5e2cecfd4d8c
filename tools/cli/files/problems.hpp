// Problem files: the shapes that `bench` and `tune` run on random data.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gatefold/packed.hpp"
#include "reference/recurrent.hpp"

namespace gatefold::cli {

struct RecurrentProblem {
  reference::Cell cell = reference::Cell::gru;
  std::int64_t steps = 1;
  std::int64_t batch = 1;
  std::int64_t input = 1;
  std::int64_t hidden = 1;
  std::int64_t projection = 0;  ///< Zero for none.
  std::int64_t layers = 1;
  RecurrentOptions options{};
  bool attention = false;
  bool lengths = false;                  ///< Random ones.
  std::optional<std::int64_t> length{};  ///< Of every row.
  bool mask = false;
  bool resets = false;
  bool backward = false;  ///< A whole training step.
};

/// How packed weights were stored.
struct ProblemWeights {
  WeightFormat format = WeightFormat::dense;
  std::optional<DataType> type{};  ///< Of dense ones, if not the problem's own.
};

struct GemmProblem {
  static constexpr std::string_view op = "gemm";
  std::vector<std::array<std::int64_t, 3>> groups{};  ///< m, n and k of each
  bool ragged = true;                                 ///< Then all groups have the same n and k.
  bool b_is_kn = false;
  bool has_c = false;
  bool weight_gradient = false;  ///< Then a group's m is the depth of an [n, k] product.
  Activation activation = Activation::none;
  std::optional<ProblemWeights> weights{};  ///< Absent if B is not packed.
};

struct SumProblem {
  static constexpr std::string_view op = "sum";
  std::int64_t inputs = 1;
  std::int64_t elements = 1;
  std::int64_t offset = 0;  ///< Of every array in its buffer, in elements.
};

struct ExpertsProblem {
  static constexpr std::string_view op = "experts";
  std::int64_t experts = 1;
  std::int64_t tokens = 1;
  std::int64_t top_k = 1;
  std::int64_t hidden = 1;
  std::int64_t intermediate = 1;
  ProblemWeights weights{};
  Activation activation = Activation::swiglu;
  bool router = false;  ///< Whether the layer chooses the experts too.
};

constexpr std::string_view op_of(const auto& sizes) { return sizes.op; }
constexpr std::string_view op_of(const RecurrentProblem& sizes) { return name_of(sizes.cell); }

struct Problem {
  using Operation = std::variant<RecurrentProblem, GemmProblem, SumProblem, ExpertsProblem>;

  std::string name;
  Operation operation;
  std::optional<DataType> type{};
  std::optional<Config> config{};

  [[nodiscard]] std::string_view op() const {
    return std::visit([](const auto& sizes) { return op_of(sizes); }, operation);
  }
};

inline constexpr std::int64_t max_problem_file_bytes = 16 << 20;

/// Takes a list of problems, or one alone. Refuses unknown keys, and sizes beyond the limits.
std::vector<Problem> parse_problems(std::string_view text);
std::vector<Problem> read_problem_file(const std::string& path);

}  // namespace gatefold::cli
