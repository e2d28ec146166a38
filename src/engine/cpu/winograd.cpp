// Winograd's convolution. A tile of 4x4 outputs takes 36 multiplications for each pair of channels
// under a 3x3 filter, in place of 144. Tiles and filters are transformed to "points", the channels
// are summed by a matrix product at each point, and the sums are transformed back.
//
// A 4x4 filter of stride 2 is four 2x2 filters, one for each phase of the input's lines and
// columns, and takes 100 in place of 256. A volume's depth is summed directly.
//
// The transforms mix all values of a tile, and rely on terms that cancel. So one value of 1e6
// leaves errors of about 0.1 in results that it has no part in, and the input must be free of such
// values.
//
// A piece transforms what it needs, block by block, in its thread's own memory. Transformed tensors
// are up to six times as large, and so would not stay in any cache.

#include <algorithm>
#include <utility>

#include "blocks.h"
#include "convoy/device/device_model.h"
#include "partial_filters.h"
#include "prefetcher.h"
#include "stage.h"
#include "toolkit.h"
#include "winograd_tiles.h"

namespace convoy::cpu {
namespace {

// Of a block. Smaller ones would fit the second-level cache better, but each block transforms its
// operands anew. Half and twice these sizes were no faster.
constexpr int64_t most_channels = 64;
constexpr int64_t most_tiles = 48;
constexpr int64_t tiles_per_part = 512;  // of a weight gradient

using TilePlaces = std::array<TilePlace, most_tiles>;

FilterPart filter_part(void* w, DType type, const ConvShape& shape, const TapSquare& taps,
                       Range outputs, Range inputs) {
  const int64_t output = shape.taps() * shape.in_channels;
  return {advanced(w, outputs.begin * output + taps.first + inputs.begin, type),
          output,
          taps.line,
          taps.column,
          outputs.size(),
          inputs.size()};
}

TileRun with_channels(TileRun run, Range channels, DType type) {
  run.tensor = advanced(run.tensor, channels.begin, type);
  run.channels = channels.size();
  return run;
}

/// All lines that the tiles touch, which pays only if all their channels are about to be used.
void add_tiles(const TileRun& run, DType type, int64_t side, Prefetcher& ahead) {
  const int64_t first = run.places[0].corner;
  const int64_t end = run.places[run.count - 1].corner + (side - 1) * run.line + side * run.column;
  ahead.add(advanced(run.tensor, first, type), (end - first) * size_of(type));
}

void add_filter(const FilterPart& part, DType type, int64_t taps, Prefetcher& ahead) {
  for (int64_t output = 0; output < part.outputs; ++output) {
    for (int64_t tap = 0; tap < taps * taps; ++tap) {
      const int64_t first =
          output * part.output + tap / taps * part.line + tap % taps * part.column;
      ahead.add(advanced(part.first, first, type), part.inputs * size_of(type));
    }
  }
}

/// c = a b at each point, with c as [m, n] and b as [k, n]. The sizes are the largest of a block.
class PointProducts {
 public:
  PointProducts(const WinogradTiles& tiles, int64_t m, int64_t n, int64_t k, Toolkit& toolkit)
      : toolkit_(toolkit),
        points_(tiles.points()),
        a_(padded(m * k)),
        b_(padded(k * n)),
        c_(padded(m * n)) {
    toolkit.reserve_staging(points_ * (a_ + b_ + c_));
  }

  Points a(int thread) const { return {toolkit_.staging(thread), a_}; }
  Points b(int thread) const { return {a(thread).first + points_ * a_, b_}; }
  Points c(int thread) const { return {b(thread).first + points_ * b_, c_}; }

  /// It fills in the pointers, and the strides of b and c.
  void multiply(Product product, Prefetcher& ahead, int thread) const {
    product.a = a(thread).first;
    product.b = b(thread).first;
    product.c = c(thread).first;
    product.b_row = product.c_row = product.n;
    for (int64_t point = 0; point < points_; ++point) {
      ahead.fetch_part(points_ - point);
      toolkit_.products->multiply(product);
      product.a += a_;
      product.b += b_;
      product.c += c_;
    }
  }

 private:
  /// An odd number of cache lines, so that a tile's points fall into different sets.
  static int64_t padded(int64_t floats) { return floats | product_lanes; }

  const Toolkit& toolkit_;
  int64_t points_;
  int64_t a_;
  int64_t b_;
  int64_t c_;
};

/// The forward pass or the data gradient. A piece is some tiles and channels of one correlation.
class WinogradPass {
 public:
  WinogradPass(const ConvCommand& command, Toolkit& toolkit)
      : command_(command),
        tiles_(command),
        kernels_(toolkit.for_type(command.shape.type).winograd[tiles_.taps() - 2]),
        results_(tiles_.correlations()[0].result.channels),
        inputs_(tiles_.correlations()[0].terms[0].input.channels),
        result_block_(even_block(results_, most_channels, product_lanes)),
        input_block_(even_block(inputs_, most_channels, product_lanes)),
        keeps_filter_(input_block_ == inputs_ && tiles_.correlations()[0].terms.size() == 1),
        tile_block_(even_block(tiles_.count(), keeps_filter_ ? most_tiles / 2 : most_tiles, 2)),
        piece_tiles_(keeps_filter_ ? 16 * tile_block_ : tile_block_),
        products_(tiles_, tile_block_, result_block_, input_block_, toolkit) {}

  int64_t pieces() const { return runs() * std::ssize(tiles_.correlations()) * result_blocks(); }

  void run(int64_t piece, int thread) const {
    const Range results = block_of(piece % result_blocks(), result_block_, results_);
    const int64_t correlations = std::ssize(tiles_.correlations());
    const Correlation& correlation = tiles_.correlations()[piece / result_blocks() % correlations];
    const Range tiles =
        block_of(piece / result_blocks() / correlations, piece_tiles_, tiles_.count());
    for (int64_t first = tiles.begin; first < tiles.end; first += tile_block_) {
      run_block(correlation, {first, std::min(first + tile_block_, tiles.end)}, results,
                keeps_filter_ && first > tiles.begin, thread);
    }
  }

 private:
  int64_t runs() const { return ceil_div(tiles_.count(), piece_tiles_); }
  int64_t result_blocks() const { return ceil_div(results_, result_block_); }

  void run_block(const Correlation& correlation, Range tiles, Range results, bool has_filter,
                 int thread) const {
    const DType type = command_.shape.type;
    TilePlaces places;
    const int64_t blocks = ceil_div(inputs_, input_block_);
    const int64_t turns = blocks * std::ssize(correlation.terms);
    for (int64_t turn = 0; turn < turns; ++turn) {
      const Term& term = correlation.terms[turn / blocks];
      const Range inputs = block_of(turn % blocks, input_block_, inputs_);
      if (!has_filter) transform_filter(filter_of(term, inputs, results), products_.b(thread));
      const TileRun run = tiles_.inputs(term.input, tiles, places.data());
      kernels_.from_inputs(with_channels(run, inputs, type), products_.a(thread));
      Prefetcher ahead;
      if (const int64_t next = turn + 1; next < turns) {
        const Range next_inputs = block_of(next % blocks, input_block_, inputs_);
        add_filter(filter_of(correlation.terms[next / blocks], next_inputs, results), type,
                   tiles_.taps(), ahead);
      } else {
        foresee_tiles(correlation, tiles, ahead);
      }
      products_.multiply({.m = tiles.size(),
                          .n = results.size(),
                          .k = inputs.size(),
                          .a_row = inputs.size(),
                          .a_column = 1,
                          .adds = turn > 0},
                         ahead, thread);
    }
    const TileRun run = tiles_.results(correlation.result, tiles, places.data());
    kernels_.to_outputs(with_channels(run, results, type), products_.c(thread));
  }

  /// This block's results, and the next one's inputs.
  void foresee_tiles(const Correlation& correlation, Range tiles, Prefetcher& ahead) const {
    const DType type = command_.shape.type;
    TilePlaces places;
    if (result_block_ == results_) {
      add_tiles(tiles_.results(correlation.result, tiles, places.data()), type, tile_side, ahead);
    }
    if (input_block_ == inputs_) {
      const Range next{tiles.end, tiles.end + tiles.size()};
      add_tiles(tiles_.inputs(correlation.terms.back().input, next, places.data()), type,
                tiles_.side(), ahead);
    }
  }

  FilterPart filter_of(const Term& term, Range inputs, Range results) const {
    if (command_.pass != ConvPass::forward) std::swap(inputs, results);
    return filter_part(command_.w, command_.shape.type, command_.shape, term.taps, results, inputs);
  }

  /// To [input, result].
  void transform_filter(const FilterPart& part, Points to) const {
    const bool is_forward = command_.pass == ConvPass::forward;
    (is_forward ? kernels_.from_filter_transposed : kernels_.from_filter)(part, to);
  }

  ConvCommand command_;
  WinogradTiles tiles_;
  const WinogradKernels& kernels_;
  int64_t results_;  // channels
  int64_t inputs_;
  int64_t result_block_;
  int64_t input_block_;
  bool keeps_filter_;  // transformed, from one block of tiles to the next
  int64_t tile_block_;
  int64_t piece_tiles_;
  PointProducts products_;
};

/// A piece is one term's taps for some output and input channels, summed over a part of the tiles.
class WinogradWeightGradient {
 public:
  WinogradWeightGradient(const ConvCommand& command, Toolkit& toolkit)
      : shape_(command.shape),
        tiles_(command),
        kernels_(toolkit.for_type(shape_.type).winograd[tiles_.taps() - 2]),
        output_block_(even_block(shape_.out_channels, most_channels, product_lanes)),
        input_block_(even_block(shape_.in_channels, most_channels, product_lanes)),
        filters_(
            command,
            std::clamp<int64_t>(tiles_.count() / tiles_per_part, 1, cpu_gradient_parts(shape_)),
            toolkit),
        result_kernels_(toolkit.for_type(filters_.type()).winograd[tiles_.taps() - 2]),
        tile_block_(even_block(ceil_div(tiles_.count(), filters_.parts()), most_tiles, 1)),
        products_(tiles_, output_block_, input_block_, tile_block_, toolkit) {}

  const PartialFilters& filters() const { return filters_; }

  int64_t pieces() const {
    return filters_.parts() * std::ssize(correlation().terms) * input_blocks() * output_blocks();
  }

  void run(int64_t piece, int thread) const {
    const auto take = [&](int64_t count) { return std::exchange(piece, piece / count) % count; };
    const Range inputs = block_of(take(input_blocks()), input_block_, shape_.in_channels);
    const Term& term = correlation().terms[take(std::ssize(correlation().terms))];
    const Range outputs = block_of(take(output_blocks()), output_block_, shape_.out_channels);
    const Range tiles = share_of({0, tiles_.count()}, filters_.parts(), piece);
    for (int64_t first = tiles.begin; first < tiles.end; first += tile_block_) {
      add_block(term, {first, std::min(first + tile_block_, tiles.end)}, outputs, inputs,
                first > tiles.begin, thread);
    }
    result_kernels_.to_filter_gradient(
        filter_part(filters_.part(piece), filters_.type(), shape_, term.taps, outputs, inputs),
        products_.c(thread));
  }

 private:
  const Correlation& correlation() const { return tiles_.correlations()[0]; }
  int64_t input_blocks() const { return ceil_div(shape_.in_channels, input_block_); }
  int64_t output_blocks() const { return ceil_div(shape_.out_channels, output_block_); }

  void add_block(const Term& term, Range tiles, Range outputs, Range inputs, bool adds,
                 int thread) const {
    TilePlaces places;
    const TileRun dy = tiles_.results(correlation().result, tiles, places.data());
    kernels_.from_output_gradients(with_channels(dy, outputs, shape_.type), products_.a(thread));
    const TileRun x = tiles_.inputs(term.input, tiles, places.data());
    kernels_.from_inputs(with_channels(x, inputs, shape_.type), products_.b(thread));
    Prefetcher ahead;
    const Range next{tiles.end, tiles.end + tiles.size()};
    if (outputs.size() == shape_.out_channels) {
      add_tiles(tiles_.results(correlation().result, next, places.data()), shape_.type, tile_side,
                ahead);
    }
    if (inputs.size() == shape_.in_channels) {
      add_tiles(tiles_.inputs(term.input, next, places.data()), shape_.type, tiles_.side(), ahead);
    }
    products_.multiply({.m = outputs.size(),
                        .n = inputs.size(),
                        .k = tiles.size(),
                        .a_row = 1,
                        .a_column = outputs.size(),
                        .adds = adds},
                       ahead, thread);
  }

  ConvShape shape_;
  WinogradTiles tiles_;
  const WinogradKernels& kernels_;
  int64_t output_block_;
  int64_t input_block_;
  PartialFilters filters_;
  const WinogradKernels& result_kernels_;
  int64_t tile_block_;
  PointProducts products_;
};

}  // namespace

bool suits_winograd(const ConvShape& shape) {
  const WindowAxis& width = shape.axes.back();
  const auto suits = [&](const WindowAxis& axis) {
    return axis.kernel == width.kernel && axis.stride == width.stride && axis.dilation == 1 &&
           axis.output >= 3;
  };
  const bool has_scheme =
      (width.kernel == 3 && width.stride == 1) || (width.kernel == 4 && width.stride == 2);
  const bool has_plain_depth =
      shape.axes.size() == 2 || (shape.axes[0].stride == 1 && shape.axes[0].dilation == 1);
  return shape.has_bounded_input && has_scheme && has_plain_depth &&
         std::all_of(shape.axes.end() - 2, shape.axes.end(), suits) && shape.groups == 1 &&
         shape.in_channels % product_lanes == 0 && shape.out_channels % product_lanes == 0;
}

void add_winograd_stages(const ConvCommand& command, Toolkit& toolkit, Stages& stages) {
  if (command.pass != ConvPass::weight_gradient) {
    stages.push_back(stage_of(std::make_shared<const WinogradPass>(command, toolkit)));
    return;
  }
  const auto gradient = std::make_shared<const WinogradWeightGradient>(command, toolkit);
  stages.push_back(stage_of(gradient));
  gradient->filters().add_summing_stage(stages);
}

}  // namespace convoy::cpu
