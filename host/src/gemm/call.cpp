// The GEMM calls: check, choose, launch.

#include <cmath>

#include "dispatch/choose.hpp"
#include "gemm/launch.hpp"
#include "gemm/packed.hpp"

namespace gatefold {
namespace detail {
namespace {

// `b`, or `groups[3].b`
struct Names {
  Index group = -1;
  Name operator()(const char* member) const { return group < 0 ? Name(member) : Name("groups", group, member); }
};

void check_factor(Checker& checker, const Name& name, const View& view, DataType type) {
  checker.floating(name, view);
  checker.type(name, view, {type});
  const int last = view.rank - 1;
  const auto is_unit = [&](int axis) { return view.strides[axis] == 1 || view.sizes[axis] <= 1; };
  if (!is_unit(last) && !is_unit(last - 1) && view.elements() != 0) {
    checker.fail(name, "has strides {} and {} along its last two axes; one must be 1", view.strides[last - 1],
                 view.strides[last]);
  }
  checker.reads(name, view);
}

// The shapes of A, B and D are checked already.
template <class Product>
void check_matrices(Checker& checker, Names names, const Product& product, std::initializer_list<Index> c_shape,
                    bool c_may_be_d, bool is_packed) {
  check_factor(checker, names("a"), product.a, product.a.type);
  if (!is_packed) check_factor(checker, names("b"), product.b, product.a.type);
  checker.floating(names("d"), product.d);
  checker.unit_last_stride(names("d"), product.d);
  checker.writes(names("d"), product.d);
  if (!product.c.present()) return;
  checker.shape(names("c"), product.c, c_shape);
  checker.type(names("c"), product.c, {product.d.type});
  checker.unit_last_stride(names("c"), product.c);
  if (product.beta != 0) checker.reads_or_is(names("c"), product.c, c_may_be_d ? product.d : View());
}

// Checks the activation, and returns the columns of D for those of B.
template <class Product>
Index output_columns(const Checker& checker, const Product& product, Index columns) {
  const Activation activation = product.activation;
  if (activation < Activation::none || activation > Activation::clamped_swiglu ||
      activation == Activation::hard_sigmoid) {
    checker.fail("activation", "is {}; a GEMM takes none, relu, sigmoid, tanh, gelu, silu, swiglu or clamped_swiglu",
                 activation == Activation::hard_sigmoid ? "hard_sigmoid" : "no Activation");
  }
  if (!is_gated(activation)) return columns;
  check_clamp(checker, activation, product.clamp);
  if (columns % 2 != 0) checker.fail("b", "has {} columns; swiglu needs an even number", columns);
  return columns / 2;
}

void check_bias(Checker& checker, const View& bias, std::initializer_list<Index> shape) {
  if (!bias.present()) return;
  checker.shape("bias", bias, shape);
  checker.floating("bias", bias);
  checker.unit_last_stride("bias", bias);
  checker.reads("bias", bias);
}

// The same product, with any packed B as its view.
template <class Product>
Product with_b(const Checker& checker, Product product) {
  if (product.packed_b == nullptr) return product;
  const PackedState& packed = product.packed_b->state();
  const MatrixForm& form = packed.form;
  if (product.b.present()) checker.fail("b", "is present, and so is packed_b");
  checker.belongs("packed_b", packed.context);
  checker.shape("a", product.a, {any_size, any_size});
  if (form.depth != product.a.sizes[1])
    checker.fail("packed_b", "has depth {}, and a {}", form.depth, product.a.sizes[1]);
  constexpr bool plain = std::is_same_v<Product, Gemm>;
  if (plain && form.groups != 1) checker.fail("packed_b", "has {} groups, not 1", form.groups);
  product.b = plain ? packed.view.at(0) : packed.view;
  return product;
}

void check_group(Checker& checker, Names names, const Gemm& group) {
  checker.shape(names("a"), group.a, {any_size, any_size});
  checker.shape(names("b"), group.b, {group.a.sizes[1], any_size});
  checker.shape(names("d"), group.d, {group.a.sizes[0], output_columns(checker, group, group.b.sizes[1])});
  check_matrices(checker, names, group, {group.a.sizes[0], group.b.sizes[1]}, true, group.packed_b != nullptr);
  check_bias(checker, group.bias, {group.b.sizes[1]});
}

void check_ragged(Checker& checker, const RaggedGemm& product) {
  checker.shape("a", product.a, {any_size, any_size});
  checker.shape("b", product.b, {any_size, product.a.sizes[1], any_size});
  const Index groups = product.b.sizes[0];
  const Index columns = product.b.sizes[2];
  if (groups != 1 && !product.offsets.present()) checker.fail("offsets", "is absent, but b has {} groups", groups);
  checker.optional_vector("offsets", product.offsets, DataType::i32, groups);
  checker.optional_vector("gather", product.gather, DataType::i32, any_size);
  const Index rows = rows_of(product);
  checker.optional_vector("scatter", product.scatter, DataType::i32, rows);
  checker.optional_vector("row_scale", product.row_scale, DataType::f32, rows);

  checker.shape("d", product.d,
                {product.scatter.present() ? any_size : rows, output_columns(checker, product, columns)});
  check_matrices(checker, {}, product, {rows, columns}, !product.scatter.present(), product.packed_b != nullptr);
  check_bias(checker, product.bias, {groups, columns});
}

void check_over_depth(Checker& checker, const DepthGemm& product) {
  checker.shape("a", product.a, {any_size, any_size});
  checker.shape("b", product.b, {product.a.sizes[1], any_size});
  checker.shape("d", product.d, {any_size, product.a.sizes[0], product.b.sizes[1]});
  const Index groups = product.d.sizes[0];
  checker.shape("offsets", product.offsets, {groups});
  checker.optional_vector("offsets", product.offsets, DataType::i32, groups);
  check_matrices(checker, {}, product, {groups, product.a.sizes[0], product.b.sizes[1]}, true, false);
}

// A smaller product needs no other program or more scratch memory, so `enqueue` always takes the whole one.
template <class Enqueue>
void dispatch_gemm(Submission& submission, const Call& call, const GemmProblem& problem, const RaggedGemm& product,
                   const Enqueue& enqueue) {
  dispatch(
      submission, call, problem, {&GemmProblem::groups, &GemmProblem::rows, &GemmProblem::columns, &GemmProblem::depth},
      [&](const Config& config, const GemmProblem&) { enqueue(config); }, variant_of(product));
}

void run_ragged(Stream& stream, Checker& checker, const RaggedGemm& product, const Call& call) {
  checker.check_overlaps();
  const GemmProblem problem = problem_of(product, checker.buffers_aligned());
  Submission submission(stream.state(), call);
  dispatch_gemm(submission, call, problem, product, [&](const Config& config) {
    enqueue_gemm(submission, product, problem.operands, config, checker.buffers_aligned());
  });
  submission.finish();
}

void dispatch_batches(Submission& submission, Call call, std::span<GemmBatch> batches, bool buffers_aligned) {
  for (GemmBatch& batch : batches) {
    const RaggedGemm shared{.c = batch.c != nullptr ? batch.groups.front()->d : View(), .d = batch.groups.front()->d};
    const auto enqueue = [&](const Config& config) {
      batch.config = config;
      enqueue_gemm(submission, {&batch, 1}, buffers_aligned);
    };
    dispatch_gemm(submission, call, batch.problem, shared, enqueue);
    call.choice = nullptr;  // The choice reported is the first launch's.
    if (!submission.prepares() || !batch.problem.operands.listed) continue;
    // The problem has means, which rise when small groups drop out.
    GemmProblem widest = batch.problem;
    for (const Gemm* group : batch.groups) {
      widest.columns = std::max(widest.columns, group->b.sizes[1]);
      widest.depth = std::max(widest.depth, group->b.sizes[0]);
    }
    dispatch_gemm(submission, call, widest, shared, enqueue);
  }
}

void run_listed(Stream& stream, std::span<const Gemm> groups, const Call& call) {
  Checker checker("grouped_gemm", stream.state().shared());
  for (const Gemm& group : groups) {
    const Names names{&group - groups.data()};
    if (group.packed_b != nullptr) checker.fail(names("packed_b"), "is set; only gemm and ragged groups take one");
    if (group.bias.present()) checker.fail(names("bias"), "is present; only gemm and ragged groups take one");
    if (group.activation != Activation::none)
      checker.fail(names("activation"), "is set; only gemm and ragged groups take one");
    check_group(checker, names, group);
    checker.type(names("a"), group.a, {groups.front().a.type});
    checker.type(names("d"), group.d, {groups.front().d.type});
  }
  checker.check_overlaps();

  std::vector<GemmBatch> batches = batches_of(groups, checker.buffers_aligned());
  if (batches.empty()) {
    // There is nothing to run, but a preference may still be wrong and a choice may be asked for.
    GemmProblem nothing{
        {.type = groups.empty() ? DataType::f32 : groups.front().a.type, .a_aligned = true, .b_aligned = true}};
    choose(stream.state(), call, nothing);
  }
  Submission submission(stream.state(), call);
  const auto dispatch_all = [&] { dispatch_batches(submission, call, batches, checker.buffers_aligned()); };
  // A preference may suit only some of the launches, and a refusal must come before the first.
  if (batches.size() > 1 && call.prefer != Preference() && submission.runs()) submission.dry_run(dispatch_all);
  dispatch_all();
  submission.finish();
}

}  // namespace

void check_clamp(const Checker& checker, Activation activation, const SwigluClamp& clamp) {
  if (activation != Activation::clamped_swiglu) return;
  if (std::isnan(clamp.limit) || clamp.limit <= 0) checker.fail("clamp.limit", "is {}, not positive", clamp.limit);
  if (!std::isfinite(clamp.slope)) checker.fail("clamp.slope", "is {}, not a finite number", clamp.slope);
}

}  // namespace detail

void gemm(Stream& stream, const Gemm& product, const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("gemm", stream.state().shared());
    const Gemm whole = detail::with_b(checker, product);
    detail::check_group(checker, {}, whole);
    detail::run_ragged(stream, checker, detail::as_ragged(whole), call);
  });
}

void grouped_gemm(Stream& stream, std::span<const Gemm> groups, const Call& call) {
  detail::translating_errors([&] { detail::run_listed(stream, groups, call); });
}

void grouped_gemm(Stream& stream, const RaggedGemm& product, const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("grouped_gemm", stream.state().shared());
    const RaggedGemm whole = detail::with_b(checker, product);
    detail::check_ragged(checker, whole);
    detail::run_ragged(stream, checker, whole, call);
  });
}

void depth_gemm(Stream& stream, const DepthGemm& product, const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("depth_gemm", stream.state().shared());
    detail::check_over_depth(checker, product);
    detail::run_ragged(stream, checker, detail::as_ragged(product), call);
  });
}

}  // namespace gatefold
