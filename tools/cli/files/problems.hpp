// Problem files: the shapes that `bench` and `tune` run on random data.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gatefold/recurrent.hpp"

namespace gatefold::cli {

struct GruProblem {
  static constexpr std::string_view op = "gru";
  std::int64_t steps = 1;
  std::int64_t batch = 1;
  std::int64_t input = 1;
  std::int64_t hidden = 1;
  std::int64_t layers = 1;
  GruOptions options{};
  bool attention = false;
  bool lengths = false;
};

struct GemmProblem {
  static constexpr std::string_view op = "gemm";
  std::vector<std::array<std::int64_t, 3>> groups{};  ///< m, n and k of each
  bool ragged = true;                                 ///< Then all groups have the same n and k.
  bool b_is_kn = false;
  bool has_c = false;
};

struct SumProblem {
  static constexpr std::string_view op = "sum";
  std::int64_t inputs = 1;
  std::int64_t elements = 1;
  std::int64_t offset = 0;  ///< Of every array in its buffer, in elements.
};

struct ExpertsProblem {
  static constexpr std::string_view op = "experts";
  static constexpr std::array<const char*, 3> parts{"up", "down", "sum"};  ///< Its calls of the library.
  std::int64_t experts = 1;
  std::int64_t tokens = 1;
  std::int64_t top_k = 1;
  std::int64_t hidden = 1;
  std::int64_t intermediate = 1;
};

struct Problem {
  using Operation = std::variant<GruProblem, GemmProblem, SumProblem, ExpertsProblem>;

  std::string name;
  Operation operation;
  std::optional<DataType> type{};
  std::optional<Config> config{};

  [[nodiscard]] std::string_view op() const {
    return std::visit([](const auto& sizes) { return sizes.op; }, operation);
  }
};

inline constexpr std::int64_t max_problem_file_bytes = 16 << 20;

/// Takes a list of problems, or one alone. Refuses unknown keys, and sizes beyond the limits.
std::vector<Problem> parse_problems(std::string_view text);
std::vector<Problem> read_problem_file(const std::string& path);

}  // namespace gatefold::cli
