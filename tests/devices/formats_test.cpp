// A and B of other types than the arithmetic's. No public call has those yet, so this one launches the product itself.
#include "gemm/launch.hpp"
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"

namespace gatefold::test {
namespace {

class MixedTester : public RaggedTester {
 public:
  MixedTester(Stream& stream, const GemmFormat& format, DataType b_type, DataType arithmetic)
      : RaggedTester(stream, {{37, 0, 70}, 77, 139}, format, {.gather = format.transpose_a}), arithmetic_(arithmetic) {
    product.b = poisoned(b_type, {3, 139, 77}, format.placement, format.transpose_b);
    // Every type holds these exactly.
    Random random(format.seed);
    for (const Tensor& operand : {product.a, product.b}) {
      std::vector<double> values(operand.elements());
      for (double& value : values) value = static_cast<double>(random.between(-16, 16)) / 32;
      operand.assign(values);
    }
  }

 private:
  void invoke(Stream& stream, const Call& call) override {
    const RaggedGemm gemm = arguments();
    detail::Operands operands = detail::operands_of(gemm, true);
    operands.type = arithmetic_;
    if (gemm.a.type != arithmetic_) operands.a_type = gemm.a.type;
    if (gemm.b.type != arithmetic_) operands.b_type = gemm.b.type;
    const auto tiles = detail::fitting_tiles(*call.prefer.backend, operands, stream.context().device());
    REQUIRE(!tiles.empty());
    call.choice->config = detail::to_config(tiles.back());
    detail::Submission submission(stream.state(), call);
    detail::enqueue_gemm(submission, gemm, operands, call.choice->config, true);
    submission.finish();
  }

  DataType arithmetic_;
};

BACKEND_TEST_CASE("gemm converts each operand to the arithmetic's type", "[core][gemm][formats]") {
  if (prefer.backend == Backend::nvidia_wgmma) {
    const detail::Operands mixed{.type = bf16, .a_aligned = true, .b_aligned = true, .b_type = f16};
    CHECK(detail::fitting_tiles(*prefer.backend, mixed, stream.context().device()).empty());
    return;
  }
  // Intel's back ends convert only a k-major B, and XMX has no f32.
  const bool intel = detail::traits_of(*prefer.backend).name.starts_with("intel");
  check(MixedTester(stream, {.type = f32, .transpose_a = true, .transpose_b = intel}, f16, bf16), prefer);
  if (prefer.backend == Backend::intel_xmx) return;
  check(MixedTester(stream, {.type = bf16, .output = f32, .transpose_b = true}, f16, f32), prefer);
}

}  // namespace
}  // namespace gatefold::test
