// The overlap check, on long lists of outputs in one buffer.
#include "support/checks.hpp"

namespace gatefold::test {
namespace {

/// Products of no depth, so that only D and C have elements.
Gemm product_into(const View& d, const View& c = {}) {
  return {.a = View({}, f32, {d.sizes[0], 0}), .b = View({}, f32, {0, d.sizes[1]}), .c = c, .d = d};
}

bool are_accepted(Stream& stream, const std::vector<Gemm>& groups) {
  try {
    grouped_gemm(stream, groups, {.action = Action::explain});
    return true;
  } catch (const InvalidArgument& error) {
    REQUIRE_THAT(error.what(), ContainsSubstring("overlaps"));
    return false;
  }
}

// Comparing each slice with all others would take minutes.
DEVICE_TEST_CASE("100000 groups may be columns or tiles of one matrix", "[overlap][long]") {
  constexpr std::int64_t count = 100'000;
  const std::int64_t bands = GENERATE(1, 4);
  const std::int64_t columns = count / bands;
  const Buffer buffer(stream.context(), 4 * (4 * count + 3));
  const View matrix(buffer, f32, {2 * bands, 2 * columns}, 3);
  std::vector<Gemm> groups;
  for (std::int64_t i = 0; i < count; ++i) {
    const View band = matrix.sliced(0, i % bands * 2, 2);
    groups.push_back(product_into(band.sliced(1, i / bands, 1), band.sliced(1, 2 * columns - 1, 1)));
  }
  CHECK(are_accepted(stream, groups));
  groups[count / 2].d.offset += 7;
  CHECK_FALSE(are_accepted(stream, groups));
}

/// By marking every element.
bool any_overlap(const std::vector<Gemm>& groups, std::size_t elements) {
  std::vector<int> writes(elements);
  std::vector<int> reads(elements);
  const auto mark = [](std::vector<int>& counts, const View& view) {
    for (std::int64_t i = 0; i < view.elements(); ++i) {
      ++counts.at(view.offset + i / view.sizes[1] * view.strides[0] + i % view.sizes[1]);
    }
  };
  for (const Gemm& group : groups) {
    mark(writes, group.d);
    if (group.c.offset != group.d.offset) mark(reads, group.c);
  }
  for (std::size_t i = 0; i < elements; ++i) {
    if (writes[i] > 0 && writes[i] + reads[i] > 1) return true;
  }
  return false;
}

DEVICE_TEST_CASE("windows on one matrix are refused exactly when they share an element", "[overlap]") {
  constexpr std::int64_t pitch = 23;
  constexpr std::int64_t elements = 30 * pitch;
  const Buffer buffer(stream.context(), 4 * elements);
  Random random(1);
  int refused = 0;
  for (int list = 0; list < 10; ++list) {
    std::vector<Gemm> groups;
    for (int i = 0; i < 100; ++i) {
      const std::int64_t rows = random.between(1, 6);
      const std::int64_t columns = random.between(1, 3);
      const auto window = [&] {
        return View(buffer, f32, {rows, pitch}, random.between(0, elements - rows * pitch)).sliced(1, 0, columns);
      };
      const View d = window();
      groups.push_back(product_into(d, random.one_in(3) ? window() : View()));
      const bool overlaps = any_overlap(groups, elements);
      REQUIRE(are_accepted(stream, groups) == !overlaps);
      if (overlaps) groups.pop_back();
      refused += overlaps ? 1 : 0;
    }
    CHECK(groups.size() > 20);
  }
  CHECK(refused > 100);
}

}  // namespace
}  // namespace gatefold::test
