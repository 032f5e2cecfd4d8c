// From a checked call of an expert layer to launches.

#include "gemm/launch.hpp"

#include <utility>

#include "backend/few_rows.hpp"
#include "backend/streamed.hpp"
#include "dispatch/choose.hpp"
#include "moe/candidates.hpp"
#include "moe/layer.hpp"
#include "moe/routing.hpp"

namespace gatefold::detail {
namespace {

constexpr Scratch layer_scratch{"experts"};

// The columns that a work-item of kernels/moe/combine.cl takes.
constexpr Index octet = 8;

// More tokens than this holds are taken in passes.
constexpr Index most_scratch_bytes = 1024 * mebibyte;

// Up to so many tokens, a launch costs more than each work-group's making the router's choice again.
constexpr Index most_tokens_chosen_in_place = 2;

// Where a pass keeps what it computes.
struct Intermediates {
  View logits, ids, weights;
  View values;  ///< The activation's, a row for each choice.
  View contributions;
  Routing tables;
  Index bytes = 0;
};

Intermediates lay_out(const ExpertProblem& problem, bool sorted, bool routes, cl_mem scratch) {
  Intermediates places;
  const auto place = [&](DataType type, std::initializer_list<Index> shape) {
    const View view(scratch, type, shape, places.bytes / size_of(type));
    places.bytes += round_up(view.elements() * size_of(type) + 1, 256);
    return view;
  };
  const Index choices = problem.tokens * problem.top_k;
  const Index padded = round_up(problem.intermediate, pack_depth(problem.down.b_packing));
  places.logits = place(DataType::f32, {routes ? problem.tokens : 0, problem.experts});
  places.ids = place(DataType::i32, {problem.tokens, problem.top_k});
  places.weights = place(DataType::f32, {problem.tokens, problem.top_k});
  places.values = place(problem.down.type, {choices, padded});
  if (!sorted) return places;
  places.values = places.values.sliced(1, 0, problem.intermediate);
  // In f16 an expert's contribution could overflow where the sum would not.
  places.contributions = place(problem.down.type == DataType::f16 ? DataType::f32 : problem.down.type,
                               {choices, round_up(problem.hidden, octet)})
                             .sliced(1, 0, problem.hidden);
  places.tables = {.offsets = place(DataType::i32, {problem.experts}),
                   .gather = place(DataType::i32, {choices}),
                   .scatter = place(DataType::i32, {choices}),
                   .row_scale = place(DataType::f32, {choices})};
  return places;
}

class Pass {
 public:
  Pass(Submission& submission, const ExpertState& layer, const ExpertProblem& problem, const ExpertTokens& tokens,
       const Config& config, bool aligned)
      : submission_(submission),
        layer_(layer),
        problem_(problem),
        tokens_(tokens),
        sorted_(is_sorted(config)),
        routes_(!tokens.expert_ids.present()),
        aligned_(aligned),
        prefer_{.backend = config.backend, .config = product_config(config)},
        products_(products_of(problem, sorted_)),
        scratch_(submission.scratch(layer_scratch, lay_out(problem, sorted_, routes_, nullptr).bytes)),
        places_(lay_out(problem, sorted_, routes_, scratch_)),
        choice_{places_.logits, layer.choice_bias, routes_ ? places_.ids : tokens.expert_ids,
                routes_ ? places_.weights : tokens.weights, layer.rule} {
    choice_.rule.top_k = static_cast<int>(problem.top_k);
  }

  void enqueue() {
    const bool may_choose_in_place = routes_ && !sorted_ && has_lanes(submission_.device());
    const bool in_place = may_choose_in_place && problem_.tokens <= most_tokens_chosen_in_place;
    if (routes_ && layer_.router) multiply_router(*layer_.router);
    if (routes_ && !in_place) enqueue_top_k(submission_, choice_);
    if (sorted_) return run_sorted();
    run_gate_up(in_place);
    if (submission_.prepares() && may_choose_in_place && !in_place) run_gate_up(true);
    run_down();
  }

 private:
  template <class Enqueue>
  void dispatch_product(const GemmProblem& problem, const Preference& prefer, std::uint64_t variant,
                        const Enqueue& enqueue) {
    dispatch(
        submission_, {.prefer = prefer}, problem, {&GemmProblem::rows},
        [&](const Config& config, const GemmProblem&) { enqueue(config); }, variant);
  }

  void multiply(const GemmProblem& problem, const Preference& prefer, const RaggedGemm& product) {
    dispatch_product(problem, prefer, variant_of(product), [&](const Config& config) {
      enqueue_gemm(submission_, product, problem.operands, config, aligned_, Smaller::only_in_rows);
    });
  }

  // Rounding the router's weights to the tokens' type could change the choice.
  void multiply_router(const PackedState& router) {
    const RaggedGemm product{
        .a = tokens_.x, .b = router.view, .d = places_.logits, .bias = layer_.router_bias.with_leading_axis()};
    GemmProblem problem = problem_of(product, aligned_);
    if (router.view.type != tokens_.x.type && tokens_.x.type != DataType::f32) {
      problem.operands.a_type = std::exchange(problem.operands.type, DataType::f32);
    }
    router.describe(problem.operands);
    multiply(problem, {.backend = prefer_.backend}, product);
  }

  void run_sorted() {
    Routing& tables = places_.tables;
    tables.expert_ids = choice_.expert_ids;
    tables.weights = choice_.weights;
    enqueue_routing(submission_, tables);
    multiply(products_[0], prefer_,
             {.a = tokens_.x,
              .b = layer_.gate_up.view,
              .offsets = tables.offsets,
              .d = places_.values,
              .bias = layer_.gate_up_bias,
              .gather = tables.gather,
              .activation = layer_.activation,
              .zero_tail = false,
              .clamp = layer_.clamp});
    multiply(products_[1], prefer_,
             {.a = places_.values,
              .b = layer_.down.view,
              .offsets = tables.offsets,
              .d = places_.contributions,
              .bias = layer_.down_bias,
              .scatter = tables.scatter,
              .row_scale = tables.row_scale});
    combine();
  }

  void combine() {
    const View& y = tokens_.y;
    Program program{.file = "moe/combine.cl", .barrier_free = true};
    program.define({{"OUTPUT_TYPE", y.type}, {"PART_TYPE", places_.contributions.type}});
    define_architecture(program, traits_of(*prefer_.backend).helper.value_or(*prefer_.backend), 0,
                        submission_.device());
    const CombineLaunch launch{.y = {y.offset, 0, y.strides[0]},
                               .parts_start = places_.contributions.offset,
                               .tokens = static_cast<int>(problem_.tokens),
                               .top_k = static_cast<int>(problem_.top_k),
                               .hidden = static_cast<int>(problem_.hidden),
                               .aligned = aligned_ && (y.offset | y.strides[0] | problem_.hidden) % octet == 0};
    submission_.launch(submission_.stream().kernel(program, "combine"),
                       submission_.grid_for(problem_.tokens * ceil_div(problem_.hidden, octet)),
                       {launch, scratch_, y.buffer});
  }

  [[nodiscard]] TokenLaunch token_launch(const View& rows, const PackedState& matrices, const View& bias) const {
    return {.router = router_launch(choice_),
            .rows = {rows.offset, 0, rows.strides[0]},
            .matrices = {0, matrices.view.strides[0], matrices.view.strides[2]},
            .bias_start = bias.elements() > 0 && bias.present() ? bias.offset : -1,
            .values_start = places_.values.offset,
            .kept_ids_start = places_.ids.offset,
            .kept_weights_start = places_.weights.offset,
            .clamp = {layer_.clamp.limit, layer_.clamp.slope},
            .tokens = static_cast<int>(problem_.tokens),
            .hidden = static_cast<int>(problem_.hidden),
            .intermediate = static_cast<int>(problem_.intermediate),
            .padded = static_cast<int>(places_.values.sizes[1]),
            .weights_type = static_cast<int>(choice_.weights.type),
            .unused = 0};
  }

  void run_gate_up(bool chooses) {
    const GemmProblem& problem = products_[0];
    const TokenLaunch launch = token_launch(tokens_.x, layer_.gate_up, layer_.gate_up_bias);
    const std::array<Macro, 2> macros = choice_macros(chooses ? choice_ : TopK());
    const auto variant = Hash()
                             .add(static_cast<int>(layer_.activation))
                             .add(chooses ? 1 : 0)
                             .add(macros[0].value)
                             .add(macros[1].value)
                             .value();
    dispatch_product(problem, prefer_, variant, [&](const Config& config) {
      Program program = streamed_program("moe/gate_up.cl", config, problem.operands, submission_.device());
      program.define({{"ACTIVATION", layer_.activation}, {"HAS_LOGITS", chooses}, macros[0], macros[1]});
      const Index tiles = problem.rows * ceil_div(std::max(launch.padded, 1), config.tile_n / 2);
      submission_.launch(
          submission_.stream().kernel(program, "gate_up"), {tiles, work_group_size(tile_of(config))},
          {launch, tokens_.x.buffer, layer_.gate_up.view.buffer, layer_.biases.get(),
           chooses ? nullptr : choice_.expert_ids.buffer, chooses ? nullptr : choice_.weights.buffer, scratch_});
    });
  }

  void run_down() {
    const GemmProblem& problem = products_[1];
    dispatch_product(problem, prefer_, 0, [&](const Config& config) {
      const Program program = streamed_program("moe/down.cl", config, problem.operands, submission_.device());
      submission_.launch(submission_.stream().kernel(program, "down"),
                         {problem.rows * ceil_div(problem.columns, config.tile_n), work_group_size(tile_of(config))},
                         {token_launch(tokens_.y, layer_.down, layer_.down_bias), scratch_, layer_.down.view.buffer,
                          layer_.down_bias.buffer, tokens_.y.buffer});
    });
  }

  Submission& submission_;
  const ExpertState& layer_;
  const ExpertProblem& problem_;
  const ExpertTokens& tokens_;
  bool sorted_, routes_, aligned_;
  Preference prefer_;
  std::array<GemmProblem, 2> products_;
  cl_mem scratch_;
  Intermediates places_;
  TopK choice_;
};

ExpertProblem problem_of(const ExpertState& layer, const ExpertTokens& tokens, bool aligned) {
  const MatrixForm& down = layer.down.form;
  ExpertProblem problem{
      .gate_up = operands_of({.a = tokens.x, .b = layer.gate_up.view, .d = tokens.y, .gather = tokens.x}, aligned),
      .down = {.type = tokens.x.type, .a_aligned = true},
      .experts = down.groups,
      .hidden = down.rows,
      .intermediate = down.depth,
      .top_k = tokens.expert_ids.present() ? tokens.expert_ids.sizes[1] : layer.rule.top_k,
      .tokens = tokens.x.sizes[0]};
  problem.gate_up.paired = problem.gate_up.a_k_major = true;
  layer.gate_up.describe(problem.gate_up);
  layer.down.describe(problem.down);
  return problem;
}

}  // namespace

void dispatch_experts(Submission& submission, const Call& call, const ExpertState& layer, const ExpertTokens& tokens,
                      bool buffers_aligned) {
  const bool routes = !tokens.expert_ids.present();

  const auto enqueue = [&](const Config& config, const ExpertProblem& whole) {
    const Index token_bytes = 4 * (whole.experts + whole.top_k * (whole.hidden + whole.intermediate + 48));
    const Index room = std::min(most_scratch_bytes, submission.device().max_allocation_bytes / 2);
    const Index most = std::max<Index>(room / std::max<Index>(token_bytes, 1), 1);
    ExpertProblem part = whole;
    for (Index first = 0; first < whole.tokens; first += most) {
      part.tokens = std::min(most, whole.tokens - first);
      const auto rows = [&](const View& view) { return view.present() ? view.sliced(0, first, part.tokens) : view; };
      const ExpertTokens some{rows(tokens.x), rows(tokens.y), rows(tokens.expert_ids), rows(tokens.weights)};
      Pass(submission, layer, part, some, config, buffers_aligned).enqueue();
    }
  };
  Hash variant;
  for (const bool flag : {routes, layer.activation == Activation::swiglu, layer.gate_up_bias.present(),
                          layer.down_bias.present(), layer.router_bias.present()}) {
    variant.add(flag ? 1 : 0);
  }
  variant.add(static_cast<int>(routes && layer.router ? layer.router->view.type : DataType::f32));
  dispatch(submission, call, problem_of(layer, tokens, buffers_aligned), {&ExpertProblem::tokens}, enqueue,
           variant.value());
}

}  // namespace gatefold::detail
