#include "gemm/launch.hpp"

#include <algorithm>
#include <limits>

#include "backend/streamed.hpp"
#include "dispatch/layouts.hpp"
#include "gemm/arguments.h"
#include "gemm/packed.hpp"

namespace gatefold::detail {
namespace {

bool reads_c(const View& c, float beta) { return c.present() && beta != 0; }

Index columns_of(const View& view) { return view.sizes[view.rank - 1]; }

// Of C or D.
Layout output_layout(const View& view) {
  return view.rank == 3 ? Layout{view.offset, view.strides[0], view.strides[1]}
                        : Layout{view.offset, 0, view.strides[0]};
}

Index group_count(const RaggedGemm& product) {
  return product.d.rank == 3 ? product.d.sizes[0] : product.offsets.present() ? product.offsets.sizes[0] : 1;
}

// The axis of a matrix along which elements are neighbours. `k_axis` wins a tie.
int unit_axis(const View& view, int k_axis, int line_axis) {
  if (view.strides[k_axis] == 1) return k_axis;
  return view.strides[line_axis] == 1 || view.sizes[k_axis] > 1 ? line_axis : k_axis;
}

// An empty view may have strides of zero. Otherwise it counts as the view that it was cut from.
bool is_aligned(const View& view, int unit) {
  return view.elements() == 0 ? steps_by(view, unit, 16 / size_of(view.type)) : has_aligned_chunks(view, unit);
}

bool has_whole_vectors(const View& view, int vector_size) {
  return !view.present() || (columns_of(view) % vector_size == 0 && steps_by(view, view.rank - 1, vector_size));
}

Operands matrix_operands(const View& a, const View& b, bool buffers_aligned) {
  const int b_k_axis = b.rank - 2;
  const int a_unit = unit_axis(a, 1, 0);
  const int b_unit = unit_axis(b, b_k_axis, b_k_axis + 1);
  return {.type = a.type,
          .a_k_major = a_unit == 1,
          .b_k_major = b_unit == b_k_axis,
          .a_aligned = buffers_aligned && is_aligned(a, a_unit),
          .b_aligned = buffers_aligned && is_aligned(b, b_unit)};
}

// `Product` is Gemm or RaggedGemm.
template <class Product>
GemmGroup group_of(const Product& product, const Operands& operands, Index rows) {
  const View& a = product.a;
  const View& b = product.b;
  const Index a_stride = a.strides[operands.a_k_major ? 0 : 1];
  const Index b_stride = b.strides[b.rank - (operands.b_k_major ? 1 : 2)];
  return {.a = {a.offset, a_stride, a_stride},
          .b = {b.offset, b.rank == 3 ? b.strides[0] : b_stride, b_stride},
          .c = output_layout(product.c),
          .d = output_layout(product.d),
          .m = static_cast<int>(rows),
          .n = static_cast<int>(columns_of(product.d)),
          .k = static_cast<int>(a.sizes[1]),
          .first_tile = 0,
          .alpha = product.alpha,
          .beta = reads_c(product.c, product.beta) ? product.beta : 0};
}

bool splits_values(const Operands& operands, const Config& config) {
  return operands.type == DataType::f32 && traits_of(config.backend).splits_f32 && !is_streamed(config);
}

// `product` gives the types and fusions. The caller knows the rest.
Epilogue epilogue_of(const RaggedGemm& product, const Operands& operands, const Config& config, bool has_c,
                     bool whole_vectors, Index least_depth) {
  constexpr Index fewest_terms = 128;
  constexpr Index most_terms = 8192;
  const BackendTraits& traits = traits_of(config.backend);
  return {.output = product.d.type,
          .bias = product.bias.present() ? std::optional(product.bias.type) : std::nullopt,
          .activation = product.activation,
          .whole_vectors = whole_vectors,
          .has_c = has_c,
          .has_row_scale = product.row_scale.present(),
          .has_scatter = product.scatter.present(),
          .short_sums = splits_values(operands, config) && least_depth < fewest_terms,
          // A persistent back end's producer takes one product for each tile.
          .long_sums = !traits.sums_by_block && !traits.persistent &&
                       product.a.sizes[1] > most_terms * config.k_slices * config.k_splits};
}

// One launch. `product` gives the buffers.
struct Launch {
  const RaggedGemm& product;
  const Operands& operands;
  const Config& config;
  GemmLaunch arguments;
  Index tiles;
  Epilogue epilogue;
  cl_mem table = nullptr;
  Smaller smaller = Smaller::in_any_size;
};

void enqueue(Submission& submission, Launch launch) {
  const Config& config = launch.config;
  const RaggedGemm& product = launch.product;
  const DeviceInfo& device = submission.device();
  Epilogue& epilogue = launch.epilogue;
  constexpr Index most_tiles = std::numeric_limits<int>::max() / 2;
  if (launch.tiles > most_tiles) refuse("gemm: the product has {} tiles, more than {}", launch.tiles, most_tiles);

  Grid grid{launch.tiles, work_group_size(tile_of(config))};
  Index scratch_bytes = 0;
  Index counters = 0;
  launch.arguments.tiles = static_cast<int>(launch.tiles);
  launch.arguments.k_splits = 1;
  const bool persistent = traits_of(config.backend).persistent;
  if (config.k_splits > 1) {
    // With more tiles than the partial ones have room for, the device is full with fewer splits.
    const Index split_bytes =
        std::max(Index{4} * config.tile_m * config.tile_n * config.k_slices, 16 * grid.work_group_size);
    const Index room = max_split_bytes / split_bytes;
    launch.arguments.k_splits =
        static_cast<int>(std::clamp<Index>(room / std::max<Index>(launch.tiles, 1), 1, config.k_splits));
    grid.work_groups *= launch.arguments.k_splits;
    scratch_bytes = std::min(launch.tiles * config.k_splits, room) * split_bytes;
    counters = std::min(launch.tiles, room) * (persistent ? GEMM_TILE_COUNTERS : 1);
  }
  if (persistent) {
    const Index resident = Index{device.compute_units} * occupancy(tile_of(config), launch.operands, device);
    grid.work_groups = std::min(grid.work_groups, resident);
    scratch_bytes += GEMM_MAPS * tensor_map_bytes * resident;
    ++counters;
  }
  epilogue.b_read_once = is_streamed(config) && launch.arguments.b_exceeds_cache != 0;
  const auto launch_with_epilogue = [&] {
    const Program program = gemm_program(config, launch.operands, product.offsets.present(), epilogue, device);
    submission.launch(
        submission.stream().kernel(program, "gemm"), grid,
        {launch.arguments, launch.table, product.offsets.buffer, product.a.buffer, product.b.buffer,
         epilogue.has_c ? product.c.buffer : nullptr, product.d.buffer, product.bias.buffer, product.gather.buffer,
         product.scatter.buffer, product.row_scale.buffer, submission.scratch(Scratch::tiles, scratch_bytes),
         submission.scratch(Scratch::counters, 4 * counters)});
  };
  if (!submission.prepares() || launch.smaller == Smaller::only_in_rows) return launch_with_epilogue();
  // A smaller product may have fewer terms, may fit the cache, and may end in a partial vector where this one does not,
  // or the other way round. Those programs do not suit these operands, so a warm-up must find no rows.
  launch.arguments.ragged.m = 0;
  const int may_read_once = epilogue.b_read_once ? 1 : 0;
  for (const auto& sums :
       {std::pair{false, epilogue.long_sums}, {false, false}, {splits_values(launch.operands, config), false}}) {
    std::tie(epilogue.short_sums, epilogue.long_sums) = sums;
    for (const bool whole_vectors : {true, false}) {
      epilogue.whole_vectors = whole_vectors;
      for (int read_once = may_read_once; read_once >= 0; --read_once) {
        epilogue.b_read_once = read_once != 0;
        launch_with_epilogue();
      }
    }
  }
}

// An operand that is empty or not read goes with any buffer.
bool agrees(cl_mem held, cl_mem wanted) { return held == nullptr || wanted == nullptr || held == wanted; }

bool try_to_join(GemmBatch& batch, const Gemm& group, const Operands& operands) {
  const bool multiplies = group.a.sizes[1] > 0;
  cl_mem a = multiplies ? group.a.buffer : nullptr;
  cl_mem b = multiplies ? group.b.buffer : nullptr;
  cl_mem c = reads_c(group.c, group.beta) ? group.c.buffer : nullptr;
  Operands& shared = batch.problem.operands;
  // A single line or a depth of one lies both ways at once.
  const auto lies = [](const View& view, int axis) { return view.strides[axis] == 1 || view.sizes[axis] <= 1; };
  const bool same_transposes = !multiplies || batch.a == nullptr ||
                               (lies(group.a, shared.a_k_major ? 1 : 0) && lies(group.b, shared.b_k_major ? 0 : 1));
  if (!batch.groups.empty() && !(same_transposes && agrees(batch.a, a) && agrees(batch.b, b) && agrees(batch.c, c) &&
                                 batch.groups.front()->d.buffer == group.d.buffer)) {
    return false;
  }
  if (batch.a == nullptr) shared = operands;
  if (multiplies) {
    shared.a_aligned &= operands.a_aligned && operands.a_k_major == shared.a_k_major;
    shared.b_aligned &= operands.b_aligned && operands.b_k_major == shared.b_k_major;
    batch.a = a;
    batch.b = b;
  }
  if (c != nullptr) batch.c = c;
  batch.groups.push_back(&group);
  return true;
}

void summarise(GemmBatch& batch, bool listed) {
  double outputs = 0;
  double products = 0;
  GemmProblem& problem = batch.problem;
  for (const Gemm* group : batch.groups) {
    problem.rows += group->d.sizes[0];
    outputs += static_cast<double>(group->d.elements());
    products += static_cast<double>(group->d.elements()) * static_cast<double>(group->a.sizes[1]);
  }
  problem.groups = std::ssize(batch.groups);
  problem.columns = static_cast<Index>(outputs / static_cast<double>(problem.rows));
  problem.depth = static_cast<Index>(products / outputs);
  problem.operands.listed = listed;
  // Deep tiles go first, so that the last to finish are short.
  std::stable_sort(batch.groups.begin(), batch.groups.end(),
                   [](const Gemm* a, const Gemm* b) { return a->a.sizes[1] > b->a.sizes[1]; });
}

}  // namespace

RaggedGemm as_ragged(const Gemm& product) {
  return {.a = product.a,
          .b = product.b,
          .c = product.c,
          .d = product.d,
          .bias = product.bias,
          .alpha = product.alpha,
          .beta = product.beta,
          .activation = product.activation,
          .clamp = product.clamp,
          .packed_b = product.packed_b};
}

RaggedGemm as_ragged(const DepthGemm& product) {
  return {.a = product.a,
          .b = product.b,
          .offsets = product.offsets,
          .c = product.c,
          .d = product.d,
          .alpha = product.alpha,
          .beta = product.beta,
          .zero_tail = false};
}

Index rows_of(const RaggedGemm& product) { return (product.gather.present() ? product.gather : product.a).sizes[0]; }

Operands operands_of(const RaggedGemm& product, bool buffers_aligned) {
  Operands operands = matrix_operands(product.a, product.b, buffers_aligned);
  operands.adds_c = reads_c(product.c, product.beta);
  operands.gathered = product.gather.present();
  operands.paired = is_gated(product.activation);
  operands.ragged_depth = product.d.rank == 3;
  if (operands.ragged_depth) {
    // Where chunks run along the depth, a group may start in the middle of one.
    operands.a_aligned &= !operands.a_k_major;
    operands.b_aligned &= !operands.b_k_major;
    return operands;
  }
  // Where chunks run across lines, a group or a second half may start in the middle of one.
  operands.a_aligned &= operands.a_k_major || !(product.offsets.present() || operands.gathered);
  // Gathered rows are found by counting chunks in 32 bits.
  constexpr Index farthest_gathered_byte = (Index{1} << 36) - 16;
  const View& a = product.a;
  operands.a_aligned &= !operands.gathered || a.elements() == 0 ||
                        (a.sizes[0] - 1) * a.strides[0] * size_of(a.type) < farthest_gathered_byte;
  operands.b_aligned &= operands.b_k_major || !operands.paired || product.d.sizes[1] * size_of(operands.type) % 16 == 0;
  if (product.packed_b != nullptr) product.packed_b->state().describe(operands);
  return operands;
}

std::uint64_t variant_of(const RaggedGemm& product) {
  Hash hash;
  for (const View* view :
       {&product.c, &product.d, &product.bias, &product.offsets, &product.scatter, &product.row_scale}) {
    hash.add(view->present() ? static_cast<int>(view->type) + 1 : 0);
  }
  return hash.add(reads_c(product.c, product.beta) ? 1 : 0).add(static_cast<int>(product.activation)).value();
}

GemmProblem problem_of(const RaggedGemm& product, bool buffers_aligned) {
  return {operands_of(product, buffers_aligned), std::max<Index>(group_count(product), 1), rows_of(product),
          columns_of(product.b), product.a.sizes[1]};
}

void enqueue_gemm(Submission& submission, const RaggedGemm& product, const Operands& operands, const Config& config,
                  bool buffers_aligned, Smaller smaller) {
  const Index rows = rows_of(product);
  const Index groups = group_count(product);
  const Index row_tiles = operands.ragged_depth                   ? groups * ceil_div(rows, config.tile_m)
                          : product.offsets.present() && rows > 0 ? rows / config.tile_m + groups + 1
                                                                  : ceil_div(rows, config.tile_m);
  const int vector_size = traits_of(config.backend).vector_size;
  const bool has_c = reads_c(product.c, product.beta);
  const GemmLaunch arguments{.ragged = group_of(product, operands, rows),
                             .bias = {product.bias.offset, 0, product.bias.strides[0]},
                             .offsets_offset = product.offsets.offset,
                             .gather_offset = product.gather.offset,
                             .scatter_offset = product.scatter.offset,
                             .row_scale_offset = product.row_scale.offset,
                             .b_exceeds_cache = static_cast<double>(product.b.elements()) * weight_bytes(operands) >
                                                2 * figures_of(submission.device()).cache_bytes,
                             .clamp = {product.clamp.limit, product.clamp.slope},
                             .groups = static_cast<int>(groups),
                             .tiles = 0,
                             .a_rows = static_cast<int>(product.a.sizes[0]),
                             .d_rows = static_cast<int>(product.d.sizes[0]),
                             .k_splits = 1,
                             .zero_tail = product.zero_tail};
  const bool whole_vectors = buffers_aligned && has_whole_vectors(product.d, vector_size) &&
                             has_whole_vectors(product.bias, vector_size) &&
                             (!has_c || has_whole_vectors(product.c, vector_size));
  const bool writes = groups > 0 || product.zero_tail;
  const Index column_tiles = ceil_div(columns_of(product.d), config.tile_n / (operands.paired ? 2 : 1));
  enqueue(submission,
          {product, operands, config, arguments, writes ? row_tiles * column_tiles : 0,
           epilogue_of(product, operands, config, has_c, whole_vectors, operands.ragged_depth ? 0 : product.a.sizes[1]),
           nullptr, smaller});
}

std::vector<GemmBatch> batches_of(std::span<const Gemm> groups, bool buffers_aligned) {
  std::vector<GemmBatch> batches;
  for (const Gemm& group : groups) {
    if (group.d.elements() == 0) continue;
    const Operands operands = matrix_operands(group.a, group.b, buffers_aligned);
    if (batches.empty() || !try_to_join(batches.back(), group, operands))
      try_to_join(batches.emplace_back(), group, operands);
  }
  // A group that has its buffers to itself needs no table. One that is left over from a list with empty groups keeps
  // the list's program, so that nothing is compiled when a list's sizes change.
  for (GemmBatch& batch : batches) {
    summarise(batch, batch.groups.size() > 1 || (batches.size() == 1 && groups.size() > 1));
  }
  return batches;
}

void enqueue_gemm(Submission& submission, std::span<GemmBatch> batches, bool buffers_aligned) {
  std::vector<GemmGroup> table;
  for (const GemmBatch& batch : batches) {
    const Config& config = batch.config;
    const Operands& operands = batch.problem.operands;
    RaggedGemm buffers = as_ragged(*batch.groups.front());
    if (!operands.listed) {
      enqueue_gemm(submission, buffers, operands, config, buffers_aligned);
      continue;
    }
    table.clear();
    table.reserve(batch.groups.size());
    Index tiles = 0;
    bool whole_vectors = buffers_aligned;
    const int vector_size = traits_of(config.backend).vector_size;
    for (const Gemm* group : batch.groups) {
      GemmGroup& row = table.emplace_back(group_of(*group, operands, group->d.sizes[0]));
      row.first_tile = static_cast<int>(tiles);
      tiles += ceil_div(row.m, config.tile_m) * ceil_div(row.n, config.tile_n);
      whole_vectors &=
          has_whole_vectors(group->d, vector_size) && (row.beta == 0 || has_whole_vectors(group->c, vector_size));
    }
    buffers.a.buffer = batch.a;
    buffers.b.buffer = batch.b;
    buffers.c.buffer = batch.c;
    GemmLaunch arguments{};
    arguments.groups = static_cast<int>(table.size());
    enqueue(submission, {buffers, operands, config, arguments, tiles,
                         epilogue_of(buffers, operands, config, batch.c != nullptr, whole_vectors, table.back().k),
                         submission.upload_table(std::as_bytes(std::span(table)))});
  }
}

}  // namespace gatefold::detail
