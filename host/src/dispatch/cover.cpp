#include "dispatch/cover.hpp"

#include <bit>

namespace gatefold::detail {
namespace {

// Prepared calls promise 1.25 times the unprepared time. The rest is left for the error of the estimates.
constexpr double tolerance = 1.1;
// A configuration is readied a little beyond where it is needed, for the sizes between the grid's.
constexpr double margin = 2;

// Sizes from 1 to `largest`, descending: every power of two, and `per_octave` sizes from each to the next.
std::vector<Sizes> grid(const Sizes& largest, Index per_octave) {
  std::vector<Sizes> points{largest};
  for (std::size_t axis = largest.size(); axis-- > 0;) {
    const std::size_t count = points.size();
    for (Index size = largest[axis]; size > 1;) {
      const Index step = std::max<Index>(static_cast<Index>(std::bit_floor<std::uint64_t>(size - 1)) / per_octave, 1);
      size = (size - 1) / step * step;
      for (std::size_t i = 0; i < count; ++i) points.emplace_back(Sizes(points[i]))[axis] = size;
    }
  }
  return points;
}

struct Option {
  Config config;
  std::vector<std::size_t> suits{};  // Points that still lack a configuration.
  std::vector<Sizes> corners{};      // The largest points within the margin.
};

}  // namespace

std::vector<Range> cover(const Sizes& largest, const std::function<std::vector<Candidate>(const Sizes&)>& rank) {
  constexpr std::size_t enough_points = 4096;
  std::vector<Sizes> points;
  for (Index per_octave = 1; per_octave <= 16 && points.size() < enough_points; per_octave *= 2) {
    points = grid(largest, per_octave);
  }

  std::vector<Option> options;
  for (std::size_t point = 0; point < points.size(); ++point) {
    const std::vector<Candidate> found = rank(points[point]);
    for (const auto& [config, ns] : found) {
      if (ns > margin * found.front().ns) continue;
      auto option = std::ranges::find(options, config, &Option::config);
      if (option == options.end()) option = options.insert(option, {config});
      if (ns <= tolerance * found.front().ns) option->suits.push_back(point);
      const auto covers_point = [&](const Sizes& corner) { return covers(corner, points[point]); };
      if (std::ranges::none_of(option->corners, covers_point)) option->corners.push_back(points[point]);
    }
  }

  // Greedy set cover: next comes the one that suits the most of the remaining points.
  std::vector<Range> ranges;
  std::vector<bool> covered(points.size());
  for (auto next = options.begin(); !next->suits.empty();
       next = std::ranges::max_element(options, {}, [](const Option& option) { return option.suits.size(); })) {
    for (const Sizes& corner : next->corners) ranges.push_back({next->config, corner});
    for (const std::size_t point : next->suits) covered[point] = true;
    for (Option& option : options) std::erase_if(option.suits, [&](std::size_t point) { return covered[point]; });
  }
  return ranges;
}

}  // namespace gatefold::detail
