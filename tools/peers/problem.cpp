#include "problem.hpp"

#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace peers {
namespace {

using Json = nlohmann::ordered_json;

int read_size(const Json& value, const std::string& what, int least = 1) {
  if (!value.is_number_integer() || value < least || value > std::numeric_limits<int>::max()) {
    throw std::invalid_argument(what + " is " + value.dump() + ", not an integer from " + std::to_string(least));
  }
  return value;
}

Gemm read_gemm(const Json& entry) {
  Gemm gemm;
  const std::string layout = entry.value("b_layout", "nk");
  if (layout != "nk" && layout != "kn") throw std::invalid_argument("b_layout is " + layout + ", not nk or kn");
  gemm.a_is_km = entry.value("weight_gradient", false);
  gemm.b_is_nk = layout == "nk" && !gemm.a_is_km;
  gemm.beta = entry.value("c", false) ? 1 : 0;

  // Ragged rows are contiguous. Listed groups start as aligned as allocations of their own would.
  const bool listed = entry.contains("groups");
  const size_t alignment = listed ? 128 : 1;
  const auto place = [&](size_t& end, size_t rows, size_t cols) {
    return std::exchange(end, end + (rows * cols + alignment - 1) / alignment * alignment);
  };
  for (const Json& group : entry.at(listed ? "groups" : "rows")) {
    int m = read_size(listed ? group.at(0) : group, "m", 0);
    int n = read_size(listed ? group.at(1) : entry.at("n"), "n", 0);
    int k = read_size(listed ? group.at(2) : entry.at("k"), "k");
    if (gemm.a_is_km) std::tie(m, n, k) = std::tuple(n, k, m);
    if (m == 0 || n == 0) continue;
    gemm.groups.push_back(
        {m, n, k, place(gemm.a_elements, m, k), place(gemm.b_elements, n, k), place(gemm.d_elements, m, n)});
  }
  return gemm;
}

}  // namespace

std::string name_of(Dtype dtype) { return dtype == Dtype::f32 ? "f32" : dtype == Dtype::f16 ? "f16" : "bf16"; }

Problem read_problem(const Json& entry) {
  const auto size = [&](const char* key) { return read_size(entry.at(key), key); };
  const auto size_or_one = [&](const char* key) { return entry.contains(key) ? size(key) : 1; };
  const std::string op = entry.at("op");
  if (op == "gemm" && !entry.contains("weights") && entry.value("activation", "none") == "none")
    return read_gemm(entry);
  if (op == "experts" && !entry.value("router", false) && entry.value("activation", "swiglu") == "swiglu") {
    return Experts{size("experts"), size("tokens"),       size("top_k"),
                   size("hidden"),  size("intermediate"), entry.value("weights", "dense")};
  }
  if (op == "sum") return Sum{size("inputs"), size("elements")};
  if (op != "gru" && op != "lstm" && op != "rnn") return {};
  const int directions = size_or_one("directions");
  if (directions > 2) throw std::invalid_argument("directions is " + std::to_string(directions) + ", not 1 or 2");
  const Cell plain = entry.value("activation", "tanh") == "relu" ? Cell::relu_rnn : Cell::tanh_rnn;
  const Cell cell = op == "gru" ? Cell::gru : op == "lstm" ? Cell::lstm : plain;
  const int projection = cell == Cell::lstm && entry.contains("projection") ? size("projection") : 0;
  return Recurrent{cell,          size("steps"),  size("batch"),
                   size("input"), size("hidden"), size_or_one("layers"),
                   directions,    projection,     entry.value("backward", false)};
}

}  // namespace peers
