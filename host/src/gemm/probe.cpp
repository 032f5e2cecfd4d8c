// Vendors' back ends prove themselves on a known product before they are chosen.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "dispatch/settings.hpp"
#include "gemm/launch.hpp"

namespace gatefold {
namespace detail {
namespace {

// Past one block in depth, and with ragged edges.
constexpr Index rows = 37;
constexpr Index columns = 72;
constexpr Index depth = 136;

// Small integers, so that every product and sum is exact.
float entry(Index line, Index k, Index seed) {
  return static_cast<float>((line * seed + k * k * 3 + line * k) % 15 - 7);
}

Buffer make_operand(const Context& context, Index lines, Index seed) {
  std::vector<std::uint16_t> bf16(lines * depth);
  for (Index i = 0; i < lines * depth; ++i)
    bf16[i] = std::bit_cast<std::uint32_t>(entry(i / depth, i % depth, seed)) >> 16;
  return {context, std::as_bytes(std::span(bf16))};
}

// The smallest tile compiles quickest. Hopper's has the most stages, and so needs all that its driver does not
// document.
Config probe_config(Backend backend, const Operands& operands, const DeviceInfo& device) {
  const std::vector<TileConfig> tiles = fitting_tiles(backend, operands, device);
  if (tiles.empty()) throw Error("none of its tiles fits the device");
  return to_config(*std::ranges::min_element(tiles, [](const TileConfig& a, const TileConfig& b) {
    return std::pair(a.m * a.n * a.k, -a.stages) < std::pair(b.m * b.n * b.k, -b.stages);
  }));
}

void run_probe(const Context& context, Backend backend) {
  constexpr Index a_seed = 5;
  constexpr Index b_seed = 11;
  const Buffer a = make_operand(context, rows, a_seed);
  const Buffer b = make_operand(context, columns, b_seed);
  std::vector<float> result(rows * columns, 0.5F);
  const Buffer d(context, std::as_bytes(std::span(result)));
  const RaggedGemm product{.a = View(a, DataType::bf16, {rows, depth}),
                           .b = View(b, DataType::bf16, {1, columns, depth}).transposed(1, 2),
                           .d = View(d, DataType::f32, {rows, columns})};
  const Operands operands = operands_of(product, true);

  Stream stream(context);
  Submission submission(stream.state(), {});
  enqueue_gemm(submission, product, operands, probe_config(backend, operands, device_to_prove(context, backend)), true);
  stream.read(d, std::as_writable_bytes(std::span(result)));
  for (Index i = 0; i < rows * columns; ++i) {
    float expected = 0;
    for (Index k = 0; k < depth; ++k) expected += entry(i / columns, k, a_seed) * entry(i % columns, k, b_seed);
    if (result[i] != expected) throw Error(fmt::format("element {} is {}, not {}", i, result[i], expected));
  }
}

}  // namespace
}  // namespace detail

std::string Context::why_unavailable(Backend backend) const {
  const detail::BackendTraits& traits = detail::traits_of(backend);
  const std::string_view lack = traits.lacks(device());
  if (!lack.empty() || !traits.needs_probe) return std::string(lack);
  return state_->known_answer(traits.name, [&] { detail::run_probe(*this, backend); });
}

}  // namespace gatefold
