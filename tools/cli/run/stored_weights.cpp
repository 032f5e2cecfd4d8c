#include "run/stored_weights.hpp"

#include "refuse.hpp"

namespace gatefold::cli {
namespace {

constexpr std::int64_t fp8_tile = 128;
constexpr std::int64_t least_int4_group = 32;

void require_dtype(const TensorFiles& files, const std::string& name, std::string_view dtype, WeightFormat format) {
  if (files.dtype(name) != dtype)
    refuse("{} is {}, but {} needs {}", name, files.dtype(name), to_string(format), dtype);
}

/// Reads tensors that have one line for each row of the matrix.
struct Lines {
  const TensorFiles& files;
  Shape leading;  ///< [G, N] or [N]
  std::string leading_axes;

  /// As [G, N, elements of a line].
  [[nodiscard]] Tensor load(const std::string& name, DataType type, const Shape& line, std::string_view axes) const {
    Shape expected = leading;
    expected.insert(expected.end(), line.begin(), line.end());
    files.require_shape(name, expected, fmt::format("[{}, {}]", leading_axes, axes));
    const Shape stack{leading.size() == 2 ? leading[0] : 1, leading.back(), line[0] * (line.size() == 2 ? line[1] : 1)};
    return files.load_flat(name, type).with_layout(reference::dense_layout(type, stack));
  }
};

/// The number of scales in a row.
std::int64_t int4_groups(const TensorFiles& files, const std::string& scales, std::int64_t depth) {
  const Shape& shape = files.shape(scales);
  const std::int64_t count = shape.empty() ? 0 : shape.back();
  if (count == 0 ? depth != 0 : depth % count != 0 || depth / count % least_int4_group != 0) {
    refuse("{} is {}, but its last axis must cut the depth of {} into groups that are a multiple of {}", scales, shape,
           depth, least_int4_group);
  }
  return count;
}

}  // namespace

TensorNames WeightTensors::names() const {
  if (format == WeightFormat::int4) return {name, name + "_scales", name + "_zeros"};
  if (format == WeightFormat::mxfp4 || format == WeightFormat::fp8) return {name, name + "_scales"};
  return {name};
}

std::size_t WeightTensors::leading_rank(const TensorFiles& files) const {
  const bool in_blocks = format == WeightFormat::mxfp4 && files.has(name + "_scales");
  return std::max<std::size_t>(files.shape(in_blocks ? name + "_scales" : name).size(), 1) - 1;
}

DataType WeightTensors::dense_type(const TensorFiles& files, DataType rows) const {
  if (format != WeightFormat::dense) return rows;
  const std::string& dtype = files.dtype(name);
  if (dtype == "U8" || dtype == "I32" || dtype == "F8_E4M3")
    refuse("{} is {}; name its format with {}", name, dtype, option);
  const DataType own = files.floating_type(name);
  return size_of(own) < size_of(rows) ? own : rows;
}

reference::StoredMatrix WeightTensors::load(const TensorFiles& files, const Shape& shape,
                                            std::vector<std::string_view> axes, DataType dense) const {
  const std::int64_t depth = shape.back();
  const std::string_view k = axes.back();
  axes.pop_back();
  Lines lines{files, {shape.begin(), shape.end() - 1}, fmt::to_string(fmt::join(axes, ", "))};
  if (format == WeightFormat::dense) return {format, lines.load(name, dense, {depth}, k)};

  const std::int64_t step = reference::Storage{.format = format, .group = least_int4_group}.depth_step();
  if (depth % step != 0) {
    refuse("{} has a depth {} of {}, but {} needs whole blocks of {}", name, k, depth, to_string(format), step);
  }
  const std::string scales = name + "_scales";
  const reference::Block block = reference::block_of(format, files.has(scales));
  const std::int64_t blocks = depth / block.weights;
  const std::string blocks_axis = fmt::format("{} / {}", k, block.weights);
  reference::StoredMatrix matrix{format};
  if (format == WeightFormat::int4) {
    require_dtype(files, name, "I32", format);
    matrix.values = lines.load(name, DataType::i32, {blocks}, blocks_axis);
    const Shape groups{int4_groups(files, scales, depth)};
    const std::string groups_axis = fmt::format("{} / group", k);
    matrix.scales = lines.load(scales, files.floating_type(scales), groups, groups_axis);
    if (const std::string zeros = name + "_zeros"; files.has(zeros)) {
      require_dtype(files, zeros, "U8", format);
      matrix.zeros = lines.load(zeros, DataType::u8, groups, groups_axis);
    }
  } else if (format == WeightFormat::fp8) {
    if (files.dtype(name) != "U8") require_dtype(files, name, "F8_E4M3", format);
    matrix.values = lines.load(name, DataType::u8, {depth}, k);
    const auto tiles = [](std::int64_t size) { return size / fp8_tile + (size % fp8_tile == 0 ? 0 : 1); };
    lines.leading.back() = tiles(lines.leading.back());
    lines.leading_axes += " / 128";
    matrix.scales = lines.load(scales, files.floating_type(scales), {tiles(depth)}, fmt::format("{} / 128", k));
  } else if (files.has(scales)) {
    require_dtype(files, name, "U8", format);
    if (files.dtype(scales) != "F8_E8M0") require_dtype(files, scales, "U8", format);
    matrix.scales = lines.load(scales, DataType::u8, {blocks}, blocks_axis);
    matrix.values = lines.load(name, DataType::u8, {blocks, block.bytes}, blocks_axis + ", 16");
  } else {
    require_dtype(files, name, "U8", format);
    matrix.values =
        lines.load(name, DataType::u8, {blocks * block.bytes}, fmt::format("{} * {}", blocks_axis, block.bytes));
  }
  return matrix;
}

}  // namespace gatefold::cli
