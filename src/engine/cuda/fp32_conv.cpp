#include "fp32_conv.h"

#include <algorithm>
#include <numeric>

#include "convoy/base/error.h"
#include "convoy/kernels/sums.h"

namespace convoy::cuda {
namespace {

/// So many blocks are on an H100 at once. Other cards get the same parts, and so the same bits.
constexpr int64_t wave_blocks = 132 * ProductTile::resident_blocks;
/// A shorter part would spend more time on writing its result than on computing it.
constexpr int64_t least_part_length = 128;
/// Starting a block, and writing and adding its result, take as long as so much depth.
constexpr int64_t block_overhead = 96;

/// Along one axis, the window at position p has its tap t on the image's coordinate
/// origin + p * position_step + t * tap_step.
struct AxisWalk {
  int64_t extent = 1;  ///< Of the image.
  int64_t origin = 0;
  int64_t positions = 1;
  int64_t position_step = 1;
  int64_t taps = 1;
  int64_t tap_step = 1;
  /// In a data gradient, position p is dx's first_input + p * stride, and tap t is the filter's
  /// first_tap + t * tap_stride.
  int64_t first_input = 0;
  int64_t first_tap = 0;
  int64_t tap_stride = 1;
};

using Walks = std::array<AxisWalk, 3>;

AxisWalk walk_over_input(const WindowAxis& axis) {
  return {axis.input, -axis.padding, axis.output, axis.stride, axis.kernel, axis.dilation};
}

/// The inputs at `phase` within a stride are read by only some of the taps, or by none.
AxisWalk walk_over_output(const WindowAxis& axis, int64_t phase) {
  const int64_t tap_stride = axis.stride / std::gcd(axis.stride, axis.dilation);
  const auto reach_of = [&](int64_t tap) { return phase + axis.padding - tap * axis.dilation; };
  int64_t first_tap = 0;
  while (first_tap < axis.kernel && reach_of(first_tap) % axis.stride != 0) ++first_tap;
  return {.extent = axis.output,
          .origin = reach_of(first_tap) / axis.stride,
          .positions = ceil_div(axis.input - phase, axis.stride),
          .taps = ceil_div(axis.kernel - first_tap, tap_stride),
          .tap_step = -tap_stride * axis.dilation / axis.stride,
          .first_input = phase,
          .first_tap = first_tap,
          .tap_stride = tap_stride};
}

std::vector<Walks> walks_of(const ConvCommand& command) {
  const std::array<WindowAxis, 3> axes = three_axes(command.shape.axes);
  if (command.pass != ConvPass::data_gradient) {
    return {{walk_over_input(axes[0]), walk_over_input(axes[1]), walk_over_input(axes[2])}};
  }
  const auto phases = [&](int a) { return std::min(axes[a].stride, axes[a].input); };
  std::vector<Walks> all;
  for (int64_t i = 0; i < phases(0) * phases(1) * phases(2); ++i) {
    all.push_back({walk_over_output(axes[0], i / phases(2) / phases(1)),
                   walk_over_output(axes[1], i / phases(2) % phases(1)),
                   walk_over_output(axes[2], i % phases(2))});
  }
  return all;
}

uint32_t wrapped(int64_t value) {
  return static_cast<uint32_t>(value);
}

/// Fills in all that leads into the image, which has so many channels.
Unfolding unfold(const Walks& walks, int64_t samples, int64_t channels) {
  Unfolding unfolding{};
  Positions& positions = unfolding.positions;
  Terms& terms = unfolding.terms;
  positions.count = wrapped(samples);
  terms.count = wrapped(channels);
  terms.radix[2] = Divisor::of(channels);
  terms.image_stride[3] = 1;
  int64_t stride = channels;
  for (int a = 2; a >= 0; --a) {
    const AxisWalk& walk = walks[a];
    positions.count *= wrapped(walk.positions);
    positions.radix[a] = Divisor::of(walk.positions);
    positions.first.offset += wrapped(walk.origin * stride);
    positions.first.at[a] = wrapped(walk.origin);
    positions.image_stride[a + 1] = wrapped(walk.position_step * stride);
    positions.step[a] = wrapped(walk.position_step);
    terms.count *= wrapped(walk.taps);
    if (a > 0) terms.radix[a - 1] = Divisor::of(std::max<int64_t>(walk.taps, 1));
    terms.image_stride[a] = wrapped(walk.tap_step * stride);
    terms.step[a] = wrapped(walk.tap_step);
    stride *= walk.extent;
  }
  positions.image_stride[0] = wrapped(stride);
  return unfolding;
}

/// For a data gradient, leads each position to its place in dx, and each term to its row of w.
void lead_into_matrices(Unfolding& unfolding, const Walks& walks, const ConvShape& shape) {
  const std::array<WindowAxis, 3> axes = three_axes(shape.axes);
  int64_t dx_stride = shape.in_channels;
  int64_t w_stride = shape.in_channels;
  for (int a = 2; a >= 0; --a) {
    unfolding.positions.matrix_first += wrapped(walks[a].first_input * dx_stride);
    unfolding.positions.matrix_stride[a + 1] = wrapped(axes[a].stride * dx_stride);
    unfolding.terms.matrix_first += wrapped(walks[a].first_tap * w_stride);
    unfolding.terms.matrix_stride[a] = wrapped(walks[a].tap_stride * w_stride);
    dx_stride *= axes[a].input;
    w_stride *= axes[a].kernel;
  }
  unfolding.positions.matrix_stride[0] = wrapped(dx_stride);
  unfolding.terms.matrix_stride[3] = wrapped(w_stride);
}

int tile_columns_for(int64_t columns) {
  int tile = ProductTile::least_columns;
  while (tile < columns && tile < ProductTile::most_columns) tile *= 2;
  return tile;
}

/// With a block for each tile, and all of the depth in one part.
ConvProduct product_of(const ConvCommand& command, const Walks& walks) {
  const ConvShape& shape = command.shape;
  const bool is_forward = command.pass == ConvPass::forward;
  const bool reads_dy = command.pass == ConvPass::data_gradient;
  const bool writes_w = command.pass == ConvPass::weight_gradient;
  const int64_t channels = reads_dy ? shape.out_channels : shape.in_channels;
  const int64_t columns = reads_dy ? shape.in_channels : shape.out_channels;
  ConvProduct product{.pass = command.pass,
                      .tile_columns = tile_columns_for(columns),
                      .unfolding = unfold(walks, shape.batch, channels)};
  if (reads_dy) lead_into_matrices(product.unfolding, walks, shape);
  void* gradient = reads_dy ? command.x : command.w;
  product.operands = {
      static_cast<const float*>(reads_dy ? command.y : command.x),
      static_cast<const float*>(writes_w ? command.y : command.w),
      static_cast<float*>(is_forward ? command.y : gradient),
      {wrapped(walks[0].extent), wrapped(walks[1].extent), wrapped(walks[2].extent)},
      wrapped(columns)};
  const bool has_whole_rows =
      is_forward || product.tile_columns == ProductTile::least_columns || columns % 4 == 0;
  product.is_aligned = channels % 4 == 0 && has_whole_rows &&
                       kernels::all_aligned(product.operands.image, product.operands.matrix);
  const int64_t rows = writes_w ? product.unfolding.terms.count : product.unfolding.positions.count;
  product.blocks = ceil_div(rows, ProductTile::rows) * ceil_div(columns, product.tile_columns);
  return product;
}

int64_t depth_of(const ConvProduct& product) {
  const Unfolding& unfolding = product.unfolding;
  return product.pass == ConvPass::weight_gradient ? unfolding.positions.count
                                                   : unfolding.terms.count;
}

int64_t result_elements(const ConvCommand& command) {
  if (command.pass == ConvPass::forward) return element_count(command.shape.y());
  return element_count(command.pass == ConvPass::data_gradient ? command.shape.x()
                                                               : command.shape.w());
}

int64_t part_length_of(int64_t depth, int64_t parts) {
  return round_up(ceil_div(depth, parts), ProductTile::depth);
}

/// A result with too few tiles to fill a card has its depth cut into parts, so that the blocks make
/// a few whole waves. The phases of a data gradient share their parts' results, and so that number.
int64_t count_parts(const ConvCommand& command, const std::vector<ConvProduct>& products) {
  const ConvProduct& deepest = *std::ranges::max_element(products, {}, depth_of);
  if (deepest.blocks >= wave_blocks) return 1;
  const int64_t depth = depth_of(deepest);
  const int64_t most =
      std::min(depth / least_part_length,
               command.workspace_bytes / byte_count({result_elements(command)}, DType::f32));
  const auto time_of = [&](int64_t parts) {
    return ceil_div(parts * deepest.blocks, wave_blocks) *
           (part_length_of(depth, parts) + block_overhead);
  };
  int64_t best = 1;
  for (int64_t waves = 1; waves <= 4; ++waves) {
    const int64_t parts = std::min(waves * wave_blocks / deepest.blocks, most);
    // The last wave of an uncut product is quicker than a whole one, so a small gain is none.
    if (parts > 1 && 8 * time_of(parts) < 7 * time_of(best)) best = parts;
  }
  return best > 1 ? ceil_div(depth, part_length_of(depth, best)) : 1;
}

ReduceCommand sum_of_parts(const float* results, int64_t parts, int64_t elements, float* total) {
  using Sum = kernels::ColumnTotals<float>;
  const auto lanes = static_cast<int32_t>(std::bit_floor(std::clamp<uint64_t>(parts / 8, 1, 32)));
  const kernels::ReduceTree tree{.length = parts,
                                 .inner = elements,
                                 .part_length = static_cast<int32_t>(round_up(parts, lanes)),
                                 .lanes = lanes};
  return {Sum::name, functor_bytes_of(Sum{results, total, 1}), Sum::direction, {tree}};
}

}  // namespace

ConvProducts products_of(const ConvCommand& command) {
  ConvProducts all;
  for (const Walks& walks : walks_of(command)) all.products.push_back(product_of(command, walks));
  const int64_t parts = count_parts(command, all.products);
  const int64_t elements = result_elements(command);
  auto* results = reinterpret_cast<float*>(command.workspace);
  if (parts > 1)
    all.sum_of_parts = sum_of_parts(results, parts, elements, all.products[0].operands.result);
  for (ConvProduct& product : all.products) {
    product.blocks *= parts;
    product.operands.part_length = wrapped(part_length_of(depth_of(product), parts));
    product.operands.part_stride = wrapped(elements);
    if (parts > 1) product.operands.result = results;
  }
  return all;
}

}  // namespace convoy::cuda
