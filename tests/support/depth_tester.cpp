#include "support/depth_tester.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "reference/accuracy.hpp"

namespace gatefold::test {
namespace {

std::string describe_depths(const DepthSize& size, const GemmFormat& format) {
  std::ostringstream out;
  out << "GEMM over depth, " << to_string(format.type) << ", " << (format.transpose_a ? 'T' : 'N')
      << (format.transpose_b ? 'T' : 'N') << ", " << format.placement << ", m " << size.m << ", n " << size.n
      << ", tail " << size.tail_depth << ", depths";
  for (const std::int64_t depth : size.group_depths) out << ' ' << depth;
  return out.str();
}

}  // namespace

DepthTester::DepthTester(Stream& stream, const DepthSize& size, const GemmFormat& format)
    : Tester(stream, describe_depths(size, format)) {
  Random random(format.seed);
  std::int64_t depth = size.tail_depth;
  for (const std::int64_t group_depth : size.group_depths) depth += group_depth;
  product.a = poisoned(format.type, {size.m, depth}, format.placement, format.transpose_a);
  product.b = poisoned(format.type, {depth, size.n}, format.placement, format.transpose_b);
  std::vector<double> ends;
  std::int64_t first = 0;
  for (const std::int64_t group_depth : size.group_depths) {
    random.fill(product.a.sliced(1, first, group_depth));
    random.fill(product.b.sliced(0, first, group_depth), 3 / std::sqrt(static_cast<double>(group_depth) + 1));
    ends.push_back(static_cast<double>(first += group_depth));
  }
  product.offsets = index_tensor(ends, format.placement);

  const Shape shape{std::ssize(ends), size.m, size.n};
  d = poisoned(format.output.value_or(format.type), shape, format.placement);
  product.alpha = random.factor();
  product.beta = format.c == Addend::unread ? 0 : random.factor();
  if (format.c != Addend::absent)
    product.c = format.c == Addend::in_place ? d : poisoned(d.type(), shape, format.placement);
  if (format.c == Addend::separate || format.c == Addend::in_place) random.fill(product.c);
}

DepthGemm DepthTester::arguments() {
  return {mirror.view(product.a),
          mirror.view(product.b),
          mirror.view(product.offsets),
          mirror.view(product.c),
          mirror.view(d),
          product.alpha,
          product.beta};
}

// Each group is a plain product.
std::vector<Tester::Expectation> DepthTester::expectations() const {
  std::vector<Expectation> all;
  std::int64_t first = 0;
  for (std::int64_t group = 0; group < d.size(0); ++group) {
    const auto end = std::clamp<std::int64_t>(std::llround(product.offsets.get(group)), 0, product.a.size(1));
    const std::int64_t depth = std::max<std::int64_t>(end - first, 0);
    const reference::Product plain{.a = product.a.sliced(1, first, depth),
                                   .b = product.b.sliced(0, first, depth),
                                   .c = product.c.present() ? product.c.at(group) : Tensor(),
                                   .alpha = product.alpha,
                                   .beta = product.beta};
    all.push_back({"d of group " + std::to_string(group), d.at(group), reference::gemm(plain, d.at(group)),
                   reference::tolerance(d.type(), depth)});
    first = end;
  }
  return all;
}

}  // namespace gatefold::test
