// One entry of a problem file, as far as the C++ peers read it.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

namespace peers {

enum class Dtype { f32, f16, bf16 };

std::string name_of(Dtype dtype);
inline size_t size_of(Dtype dtype) { return dtype == Dtype::f32 ? 4 : 2; }

enum class Cell { gru, lstm, tanh_rnn, relu_rnn };

struct Recurrent {
  Cell cell;
  int steps, batch, input, hidden, layers, directions;
  int projection;  // Zero for none.
  bool backward;   // A whole training step.

  int gates() const { return cell == Cell::gru ? 3 : cell == Cell::lstm ? 4 : 1; }
  // The width of h.
  int state() const { return projection > 0 ? projection : hidden; }
};

// D = A B (+ C), row-major, with C held in D.
struct Gemm {
  struct Group {
    int m, n, k;
    size_t a, b, d;  // Offsets, in elements, into one buffer for each operand.
  };
  std::vector<Group> groups;  // Empty groups are left out.
  size_t a_elements = 0, b_elements = 0, d_elements = 0;
  bool a_is_km = false;  // A weight gradient. Its groups of no depth are kept, since they write zeros.
  bool b_is_nk = true;
  float beta = 0;

  int lda(const Group& group) const { return a_is_km ? group.m : group.k; }
  int ldb(const Group& group) const { return b_is_nk ? group.k : group.n; }
};

struct Sum {
  int inputs, elements;
};

struct Experts {
  int experts, tokens, top_k, hidden, intermediate;
  std::string weights;  // A format or a type, or "dense" for the problem's own type.
};

// `monostate` is an operation, or a form of one, that no C++ peer has.
using Problem = std::variant<std::monostate, Recurrent, Gemm, Sum, Experts>;

// Throws if a size is missing or bad.
Problem read_problem(const nlohmann::ordered_json& entry);

}  // namespace peers
