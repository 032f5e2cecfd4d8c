#include "sum/launch.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "dispatch/choose.hpp"
#include "sum/arguments.h"

namespace gatefold::detail {
namespace {

// The axes that the kernel walks: those of the views, with neighbours merged where every view allows it.
class Walk {
 public:
  explicit Walk(const Sum& terms) {
    const View& y = terms.y;
    std::array<int, View::max_rank> order{0, 1, 2};
    std::stable_sort(order.begin(), order.begin() + y.rank, [&](int a, int b) { return y.strides[a] > y.strides[b]; });
    int slot = View::max_rank;
    for (int position = y.rank - 1; position >= 0; --position) {
      const int axis = order[position];
      if (y.sizes[axis] == 1) continue;
      const auto follows = [&](const View& view) {
        return view.strides[axis] == sizes_[slot] * view.strides[axes_[slot]];
      };
      if (slot == View::max_rank || !follows(y) || !std::all_of(terms.inputs.begin(), terms.inputs.end(), follows)) {
        axes_[--slot] = axis;
      }
      sizes_[slot] *= y.sizes[axis];
    }
  }

  [[nodiscard]] SumShape shape() const { return {sizes_[0], sizes_[1], sizes_[2]}; }

  [[nodiscard]] SumTerm term(const View& view, float scale) const {
    const auto stride = [&](int slot, Index unused) { return axes_[slot] < 0 ? unused : view.strides[axes_[slot]]; };
    return {{view.offset, stride(0, 0), stride(1, 0)}, stride(2, 1), scale, static_cast<int>(view.type)};
  }

 private:
  std::array<int, View::max_rank> axes_{-1, -1, -1};
  std::array<Index, View::max_rank> sizes_{1, 1, 1};
};

SumAccess access_of(const SumShape& shape, std::span<const SumTerm> inputs, const SumTerm& y, const DeviceInfo& device,
                    bool buffers_aligned) {
  const auto all = [&](const auto& holds) { return holds(y) && std::all_of(inputs.begin(), inputs.end(), holds); };
  SumAccess access{};
  access.vector_size =
      sum_vector_size(device, all([](const SumTerm& term) { return term.type == static_cast<int>(DataType::f32); }));
  access.flat = shape.matrices * shape.rows == 1;
  access.unit_stride = all([](const SumTerm& term) { return term.column_stride == 1; });
  access.aligned =
      buffers_aligned && access.unit_stride && all([&](const SumTerm& term) {
        return (term.layout.offset | term.layout.matrix_stride | term.layout.row_stride) % access.vector_size == 0;
      });
  access.spread = has_lanes(device) ? !access.aligned : !access.unit_stride;
  const bool one_type =
      std::all_of(inputs.begin(), inputs.end(), [&](const SumTerm& t) { return t.type == inputs[0].type; });
  access.input_type = one_type ? inputs[0].type : -1;
  return access;
}

// `pads` asks for programs that serve other numbers of inputs too. They are used wherever they spare a compile.
void launch_chain(Submission& submission, const Sum& terms, const SumConfig& config, bool buffers_aligned, bool pads) {
  if (terms.y.elements() == 0) return;
  const Walk walk(terms);
  const SumShape shape = walk.shape();
  const Index count = std::ssize(terms.inputs);
  std::vector<SumTerm> inputs;
  inputs.reserve(count);
  for (Index i = 0; i < count; ++i)
    inputs.push_back(walk.term(terms.inputs[i], terms.scales.empty() ? 1 : terms.scales[i]));
  const SumTerm y = walk.term(terms.y, 1);
  const SumAccess access = access_of(shape, inputs, y, submission.device(), buffers_aligned);

  // Only the last launch writes y, so y may be any input and the result is rounded once.
  const Index lines = shape.matrices * shape.rows;
  const Index pitch = round_up(shape.columns, access.spread ? 1 : access.vector_size);
  const SumTerm carry{{0, shape.rows * pitch, pitch}, 1, 1, static_cast<int>(DataType::f32)};
  cl_mem carried = submission.scratch(Scratch::work, count > config.inputs ? 4 * lines * pitch : 0);
  const Grid grid{
      ceil_div(ceil_div(lines * pitch, access.vector_size), Index{config.work_group_size} * config.iterations),
      config.work_group_size};

  std::vector<Argument> arguments;
  arguments.reserve(6 + std::min<Index>(count, config.inputs));
  for (Index first = 0; first < count; first += config.inputs) {
    const Index taken = std::min<Index>(count - first, config.inputs);
    const bool last = first + taken == count;
    const SumTerm& output = last ? y : carry;
    StreamState& stream = submission.stream();
    const Program exact = sum_program(access, config, taken, output.type, first > 0);
    Kernel* kernel = stream.find_kernel(exact, "sum");
    Index slots = taken;
    if (kernel == nullptr) {
      const auto padded_slots = static_cast<Index>(std::bit_ceil<std::uint64_t>(taken));
      const Program padded = sum_program(access, config, padded_slots, output.type, true, true);
      const bool is_padded = pads || stream.find_kernel(padded, "sum") != nullptr;
      kernel = &stream.kernel(is_padded ? padded : exact, "sum");
      if (is_padded) slots = padded_slots;
    }
    if (last) inputs.resize(first + slots, {{}, 0, 0, SUM_ABSENT});
    cl_mem no_buffer = nullptr;
    arguments = {shape,
                 output,
                 last ? terms.y.buffer : carried,
                 carry,
                 first > 0 ? carried : no_buffer,
                 {&inputs[first], slots * sizeof(SumTerm)}};
    for (Index i = 0; i < slots; ++i) arguments.emplace_back(i < taken ? terms.inputs[first + i].buffer : no_buffer);
    submission.launch(*kernel, grid, arguments);
  }
}

// Axes of one drop out and shortened ones no longer merge, so a smaller sum of the same views may need another program.
void prepare_smaller(Submission& submission, const Sum& terms, const SumConfig& config, bool buffers_aligned,
                     int axis) {
  if (axis == terms.y.rank) {
    for (std::size_t count = terms.inputs.size(); count > 0; --count) {
      launch_chain(submission, {.inputs = terms.inputs.first(count), .y = terms.y}, config, buffers_aligned,
                   count < terms.inputs.size());
    }
    return;
  }
  const Index size = terms.y.sizes[axis];
  for (const Index smaller : std::set<Index>{std::min<Index>(size, 1), std::max<Index>(size - 1, 0), size}) {
    std::vector<View> inputs;
    inputs.reserve(terms.inputs.size());
    for (const View& input : terms.inputs) inputs.push_back(input.sliced(axis, 0, smaller));
    prepare_smaller(submission, {.inputs = inputs, .y = terms.y.sliced(axis, 0, smaller)}, config, buffers_aligned,
                    axis + 1);
  }
}

}  // namespace

void dispatch_sum(Submission& submission, const Call& call, const Sum& terms, bool buffers_aligned) {
  const SumProblem problem{terms.inputs[0].type, std::ssize(terms.inputs), terms.y.elements()};
  const auto enqueue = [&](const Config& config, const SumProblem&) {
    if (submission.prepares()) return prepare_smaller(submission, terms, sum_config(config), buffers_aligned, 0);
    launch_chain(submission, terms, sum_config(config), buffers_aligned, false);
  };
  dispatch(submission, call, problem, {&SumProblem::inputs, &SumProblem::elements}, enqueue,
           static_cast<int>(terms.y.type));
}

}  // namespace gatefold::detail
