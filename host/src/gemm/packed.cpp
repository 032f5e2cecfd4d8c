#include "gemm/packed.hpp"

#include "backend/tiles.hpp"
#include "gemm/pack_arguments.h"
#include "sum/launch.hpp"

namespace gatefold {
namespace detail {
namespace {

constexpr Index panel_columns = 8;
constexpr Index block_depth = 32;
constexpr Index fp8_block = 128;

struct Format {
  std::string_view name;
  Index block_weights, block_bytes;  ///< As stored.
  Packing packing;
};

// In the order of `WeightFormat`.
// clang-format off
constexpr std::array<Format, all_weight_formats.size()> formats{{
    //                                      low high fine coarse operations
    {"dense", 1,   0,   {}},
    {"q8_0",  32,  34,  {"format/scaled.cl", 8,  0,  2,   0,     2.8}},
    {"q4_0",  32,  18,  {"format/scaled.cl", 4,  0,  2,   0,     3}},
    {"q4_k",  256, 144, {"format/q4_k.cl",   4,  0,  2,   256,   3.3}},
    {"q5_k",  256, 176, {"format/q4_k.cl",   4,  1,  2,   256,   4.3}},
    {"q6_k",  256, 210, {"format/q6_k.cl",   4,  2,  2,   256,   4.3}},
    {"mxfp4", 32,  17,  {"format/mxfp4.cl",  4,  0,  1,   0,     4.5}},
    {"fp8",   32,  32,  {"format/fp8.cl",    8,  0,  0,   128,   4.5}},
    {"int4",  32,  16,  {"format/int4.cl",   4,  0,  0,   0,     3.5}}}};
// clang-format on

const Format& format_of(WeightFormat format) { return formats.at(static_cast<std::size_t>(format)); }

// kernels/format/panels.cl has the layout. A panel starts with a sector of the cache, and if that adds little,
// with one of the runs in which memory is read. A run that two steps share may be read twice.
Index panel_bytes(const Packing& packing, Index depth) {
  const Index coarse = packing.coarse_depth > 0 ? 4 * ceil_div(depth, packing.coarse_depth) : 0;
  const Index codes = depth * (packing.low_bits + packing.high_bits) / 8;
  const Index bytes = panel_columns * (codes + depth / block_depth * packing.fine_bytes + coarse);
  return round_up(bytes, round_up(bytes, 256) <= bytes + bytes / 32 ? 256 : 32);
}

void check_part(Checker& checker, const Name& name, const View& view, std::initializer_list<Index> shape,
                std::optional<DataType> type) {
  checker.shape(name, view, shape);
  type ? checker.type(name, view, {*type}) : checker.floating(name, view);
  checker.unit_last_stride(name, view);
  checker.reads(name, view);
}

Layout byte_layout(const View& view) {
  const Index size = size_of(view.type);
  return {view.offset * size, view.strides[0] * size, view.strides[1] * size};
}

}  // namespace

Packing packing_of(const MatrixForm& form) {
  Packing packing = format_of(form.format).packing;
  if (form.format == WeightFormat::int4) {
    packing.coarse_depth = form.group_depth;
    packing.fine_bytes = form.has_zeros ? 1 : 0;
  }
  return packing;
}

MatrixForm check_stored(Checker& checker, const char* name, const StoredMatrix& stored) {
  using enum WeightFormat;
  if (stored.format < dense || stored.format > int4) checker.fail({name, -1, "format"}, "is no WeightFormat");
  const Name values(name, -1, "values");
  const Name scales(name, -1, "scales");
  const Format& format = format_of(stored.format);
  const DataType value_type = stored.format == int4 ? DataType::i32 : DataType::u8;
  check_part(checker, values, stored.values, {any_size, any_size, any_size},
             stored.format == dense ? std::nullopt : std::optional(value_type));
  const auto [groups, rows, row_size] = stored.values.sizes;
  MatrixForm form{stored.format, groups, rows, row_size};

  const bool apart =
      stored.format == fp8 || stored.format == int4 || (stored.format == mxfp4 && stored.scales.present());
  if (stored.scales.present() && !apart) checker.fail(scales, "is present, but {} has none apart", format.name);
  form.has_zeros = stored.zeros.present();
  if (form.has_zeros && stored.format != int4) checker.fail({name, -1, "zeros"}, "is present, but only int4 has any");
  if (stored.format == dense) {
    form.type = stored.values.type;
    return form;
  }

  const Index row_bytes = row_size * size_of(value_type);
  const Index block_bytes = format.block_bytes - (stored.format == mxfp4 && apart ? 1 : 0);
  if (row_bytes % block_bytes != 0) {
    checker.fail(values, "has rows of {} bytes, so K is not whole blocks: {} takes {} bytes for {} weights", row_bytes,
                 format.name, block_bytes, format.block_weights);
  }
  form.depth = row_bytes / block_bytes * format.block_weights;
  constexpr Index deepest = Index{1} << 24;  // Places in a panel have 32 bits.
  if (form.depth > deepest) checker.fail(values, "has a K of {}, more than {}", form.depth, deepest);
  if (!apart) return form;

  if (stored.format == mxfp4) {
    check_part(checker, scales, stored.scales, {groups, rows, form.depth / block_depth}, DataType::u8);
    return form;
  }
  form.type = stored.scales.type;
  if (stored.format == fp8) {
    check_part(checker, scales, stored.scales, {groups, ceil_div(rows, fp8_block), ceil_div(form.depth, fp8_block)},
               {});
    return form;
  }
  check_part(checker, scales, stored.scales, {groups, rows, any_size}, {});
  const Index row_scales = stored.scales.sizes[2];
  if (form.depth > 0 && (row_scales == 0 || form.depth % (row_scales * block_depth) != 0)) {
    checker.fail(scales, "has {} for each row, which does not cut a K of {} into equal multiples of {}", row_scales,
                 form.depth, block_depth);
  }
  form.group_depth = static_cast<int>(form.depth > 0 ? form.depth / row_scales : block_depth);
  if (form.has_zeros) check_part(checker, {name, -1, "zeros"}, stored.zeros, {groups, rows, row_scales}, DataType::u8);
  return form;
}

void check_fits(const Checker& checker, const char* name, const MatrixForm& found, const MatrixForm& wanted,
                Index first_group) {
  const auto text = [](const MatrixForm& form) {
    return fmt::format("{}{}{}{} of {} rows and depth {}", to_string(form.format),
                       form.type ? fmt::format(" ({})", to_string(*form.type)) : "",
                       form.group_depth > 0 ? fmt::format(" in groups of {}", form.group_depth) : "",
                       form.has_zeros ? " with zeros" : "", form.rows, form.depth);
  };
  MatrixForm alike = found;
  alike.groups = wanted.groups;
  if (alike != wanted) checker.fail(name, "is {}, not {}", text(found), text(wanted));
  if (wanted.groups < 0 || wanted.groups > max_axis_size || first_group < 0 ||
      first_group > wanted.groups - found.groups) {
    checker.fail(name, "has {} matrices, which from number {} on do not fit in {}", found.groups, first_group,
                 wanted.groups);
  }
}

PackedState::PackedState(Submission& submission, const MatrixForm& matrix_form)
    : form(matrix_form), context(submission.stream().context()), packing(packing_of(form)) {
  const bool dense = form.format == WeightFormat::dense;
  view = View({}, dense ? form.type.value_or(DataType::f32) : DataType::u8, {form.groups, form.depth, form.rows});
  const Index stride = dense ? round_up(form.depth, pack_depth(packing)) : panel_bytes(packing, form.depth);
  view.strides = {stride * (dense ? form.rows : ceil_div(form.rows, panel_columns)), 1, stride};
  const double wanted = static_cast<double>(form.groups) * static_cast<double>(view.strides[0]) * size_of(view.type);
  bytes = static_cast<Index>(std::clamp(wanted, 16.0, 0x1p62));
  buffer = submission.stream().shared().allocate(bytes, "the packed weights");
  view.buffer = buffer.get();
  submission.clear(view.buffer, bytes);
}

void PackedState::fill(Submission& submission, const StoredMatrix& stored, Index first_group, Rows rows,
                       bool aligned) const {
  const View from = every_nth(stored.values, rows.first_row, rows.row_step);
  const Index groups = from.sizes[0];
  const Index columns = from.sizes[1];
  if (from.elements() == 0) return;
  const View to = view.sliced(0, first_group, groups);
  if (form.format == WeightFormat::dense) {
    return copy_view(submission, from, to.sliced(2, rows.first_column, columns).transposed(1, 2), aligned);
  }
  Operands operands;
  describe(operands);
  Program program{.file = "gemm/pack.cl", .bindings = {{"ARCH", "arch/generic.cl"}}, .barrier_free = true};
  define_operands(program.define({{"OPERAND_TYPE", operands.type}}), operands);
  const PackLaunch launch{.values = byte_layout(stored.values),
                          .scales = byte_layout(stored.scales),
                          .zeros = byte_layout(stored.zeros),
                          .packed = {to.offset, view.strides[0], view.strides[2]},
                          .groups = static_cast<int>(groups),
                          .columns = static_cast<int>(columns),
                          .depth = static_cast<int>(form.depth),
                          .first_row = rows.first_row,
                          .row_step = rows.row_step,
                          .first_column = static_cast<int>(rows.first_column),
                          .rows_to_a_scale = form.format == WeightFormat::fp8 ? int{fp8_block} : 1,
                          .unused = 0};
  const auto buffer_of = [](const View& part) { return part.present() ? part.buffer : nullptr; };
  submission.launch(submission.stream().kernel(program, "pack"),
                    submission.grid_for(groups * columns * (form.depth / pack_depth(packing))),
                    {launch, stored.values.buffer, buffer_of(stored.scales), buffer_of(stored.zeros), view.buffer});
}

void PackedState::describe(Operands& operands) const {
  operands.b_k_major = operands.b_aligned = true;
  operands.b_packing = packing;
  operands.splits_panel = is_quantised(operands) && operands.paired && form.rows / 2 % panel_columns != 0;
  operands.b_type = is_quantised(operands) ? form.type.value_or(DataType::f32) : form.type;
  if (operands.b_type == operands.type && !is_quantised(operands)) operands.b_type.reset();
}

void copy_view(Submission& submission, const View& from, const View& to, bool aligned) {
  dispatch_sum(submission, {}, {.inputs = {&from, 1}, .y = to}, aligned);
}

View every_nth(View view, Index first, Index step) {
  view.offset += first * view.strides[1];
  view.sizes[1] /= step;
  view.strides[1] *= step;
  return view;
}

}  // namespace detail

std::string_view to_string(WeightFormat format) {
  const auto index = static_cast<std::size_t>(format);
  return index < detail::formats.size() ? detail::formats[index].name : "an unknown format";
}

PackedMatrix::PackedMatrix(Stream& stream, const StoredMatrix& stored, std::optional<std::int64_t> groups,
                           const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("PackedMatrix", stream.state().shared());
    const detail::MatrixForm given = check_stored(checker, "stored", stored);
    detail::MatrixForm whole = given;
    whole.groups = groups.value_or(given.groups);
    check_fits(checker, "stored", given, whole, 0);
    detail::Submission submission(stream.state(), {.wait = call.wait, .done = call.done});
    state_ = std::make_shared<detail::PackedState>(submission, whole);
    state_->fill(submission, stored, 0, {}, checker.buffers_aligned());
    submission.finish();
  });
}

void PackedMatrix::fill(Stream& stream, std::int64_t first_group, const StoredMatrix& stored, const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("PackedMatrix::fill", stream.state().shared());
    checker.belongs("the matrix", state_->context);
    check_fits(checker, "stored", check_stored(checker, "stored", stored), state_->form, first_group);
    detail::Submission submission(stream.state(), {.wait = call.wait, .done = call.done});
    state_->fill(submission, stored, first_group, {}, checker.buffers_aligned());
    submission.finish();
  });
}

std::int64_t PackedMatrix::groups() const { return state_->form.groups; }
std::int64_t PackedMatrix::columns() const { return state_->form.rows; }
std::int64_t PackedMatrix::depth() const { return state_->form.depth; }
std::int64_t PackedMatrix::bytes() const { return state_->bytes; }

}  // namespace gatefold
