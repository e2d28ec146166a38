#include "conv_pieces.h"

#include <algorithm>

namespace convoy::cpu {
namespace {

constexpr double least_flops_per_slab = 5e7;

/// The rows of x and y that a slab covers.
struct Slab {
  Range input;
  Range output;
};

Slab slab_of_outputs(const WindowAxis& axis, Range output) {
  const Range read{output.begin * axis.stride - axis.padding,
                   (output.end - 1) * axis.stride - axis.padding + axis.span()};
  return {intersect(read, {0, axis.input}), output};
}

Slab slab_of_inputs(const WindowAxis& axis, Range input) {
  const int64_t lowest_start = std::max<int64_t>(input.begin + axis.padding - axis.span() + 1, 0);
  const Range readers{ceil_div(lowest_start, axis.stride),
                      (input.end - 1 + axis.padding) / axis.stride + 1};
  return {input, intersect(readers, {0, axis.output})};
}

int64_t slabs_per_sample(const ConvShape& shape, int64_t most) {
  const WindowAxis& axis = shape.axes[0];
  // Otherwise some slabs would see only padding, or be seen by no window.
  if (axis.padding >= axis.span() || axis.stride > axis.span()) return 1;
  const double worthwhile = shape.flops() / static_cast<double>(shape.batch) / least_flops_per_slab;
  const int64_t room = std::min(axis.input, axis.output) / (2 * axis.span());
  return std::max<int64_t>(
      std::min({most / shape.batch, room, static_cast<int64_t>(std::min(worthwhile, 1e6))}), 1);
}

ConvPiece samples_of(const ConvShape& shape, Range samples) {
  ConvPiece piece{shape, samples.begin * shape.input_positions() * shape.in_channels,
                  samples.begin * shape.output_positions() * shape.out_channels};
  piece.shape.batch = samples.size();
  return piece;
}

/// `piece` is one sample.
ConvPiece narrow_to(ConvPiece piece, const Slab& slab) {
  ConvShape& shape = piece.shape;
  WindowAxis& axis = shape.axes[0];
  piece.x_offset += slab.input.begin * (shape.input_positions() / axis.input) * shape.in_channels;
  piece.y_offset +=
      slab.output.begin * (shape.output_positions() / axis.output) * shape.out_channels;
  axis.padding += slab.input.begin - slab.output.begin * axis.stride;
  axis.input = slab.input.size();
  axis.output = slab.output.size();
  return piece;
}

}  // namespace

std::vector<ConvPiece> cut_convolution(ConvPass pass, const ConvShape& shape, int64_t most) {
  const WindowAxis& axis = shape.axes[0];
  const int64_t runs = std::min(most, shape.batch);
  const int64_t slabs = slabs_per_sample(shape, most);
  std::vector<ConvPiece> pieces;
  for (int64_t run = 0; run < runs; ++run) {
    const ConvPiece whole = samples_of(shape, share_of({0, shape.batch}, runs, run));
    if (slabs == 1) pieces.push_back(whole);
    for (int64_t i = 0; slabs > 1 && i < slabs; ++i) {
      pieces.push_back(
          narrow_to(whole, pass == ConvPass::data_gradient
                               ? slab_of_inputs(axis, share_of({0, axis.input}, slabs, i))
                               : slab_of_outputs(axis, share_of({0, axis.output}, slabs, i))));
    }
  }
  return pieces;
}

}  // namespace convoy::cpu
