#include "winograd_tiles.h"

namespace convoy::cpu {
namespace {

/// The taps of one plane whose line and column leave these remainders by the stride.
struct TapPhase {
  int64_t plane;
  int64_t line;
  int64_t column;
};

class CorrelationWriter {
 public:
  explicit CorrelationWriter(const ConvCommand& command)
      : shape_(command.shape),
        axes_(three_axes(shape_.axes)),
        stride_(axes_[2].stride),
        x_{command.x, shape_.type, shape_.in_channels, {}, {}, stride_},
        y_{command.y, shape_.type, shape_.out_channels, {}, {}, 1} {
    for (size_t i = 0; i < 3; ++i) {
      x_.extent[i] = axes_[i].input;
      y_.extent[i] = axes_[i].output;
    }
  }

  /// y[o] is the sum over phases q and taps i of x[stride (o + i) + q - padding] w[stride i + q].
  Correlation forward() const {
    Correlation all{y_};
    for (int64_t plane = 0; plane < axes_[0].kernel; ++plane) {
      for (int64_t q = 0; q < stride_ * stride_; ++q) {
        const TapPhase phase{plane, q / stride_, q % stride_};
        TensorView x = x_;
        x.first = {plane - axes_[0].padding, phase.line - axes_[1].padding,
                   phase.column - axes_[2].padding};
        all.terms.push_back({x, taps_of(phase)});
      }
    }
    return all;
  }

  /// x[stride u + q - padding] is the sum over taps i of y[u - i] w[stride i + q].
  Correlation data_gradient(int64_t line, int64_t column) const {
    const int64_t last_tap = axes_[2].kernel / stride_ - 1;
    Correlation all{x_};
    TensorView y = y_;
    for (const auto& [axis, q] : {std::pair{1, line}, std::pair{2, column}}) {
      const int64_t u = (axes_[axis].padding - q + stride_ - 1) / stride_;  // the first inside x
      all.result.first[axis] = stride_ * u + q - axes_[axis].padding;
      y.first[axis] = u - last_tap;
    }
    for (int64_t plane = 0; plane < axes_[0].kernel; ++plane) {
      y.first[0] = axes_[0].padding - plane;
      const TapSquare taps = taps_of({plane, line, column});
      all.terms.push_back(
          {y, {taps.first + last_tap * (taps.line + taps.column), -taps.line, -taps.column}});
    }
    return all;
  }

 private:
  TapSquare taps_of(const TapPhase& phase) const {
    const int64_t column = shape_.in_channels;
    const int64_t line = axes_[2].kernel * column;
    return {(phase.plane * axes_[1].kernel + phase.line) * line + phase.column * column,
            stride_ * line, stride_ * column};
  }

  const ConvShape& shape_;
  std::array<WindowAxis, 3> axes_;
  int64_t stride_;
  TensorView x_;
  TensorView y_;
};

/// Bit i is set if first + step * i lies inside.
uint8_t inside_bits(int64_t first, int64_t step, int64_t count, int64_t extent) {
  if (first >= 0 && first + step * (count - 1) < extent) return (1 << count) - 1;
  unsigned bits = 0;
  for (int64_t i = 0; i < count; ++i, first += step) {
    bits |= static_cast<unsigned>(first >= 0 && first < extent) << i;
  }
  return bits;
}

}  // namespace

WinogradTiles::WinogradTiles(const ConvCommand& command) : samples_(command.shape.batch) {
  const WindowAxis& width = command.shape.axes.back();
  taps_ = static_cast<int>(width.kernel / width.stride);
  const CorrelationWriter writer(command);
  if (command.pass != ConvPass::data_gradient) {
    correlations_.push_back(writer.forward());
  } else {
    for (int64_t q = 0; q < width.stride * width.stride; ++q) {
      correlations_.push_back(writer.data_gradient(q / width.stride, q % width.stride));
    }
  }
  const TensorView& result = correlations_[0].result;
  planes_ = result.extent[0];
  down_ = ceil_div(result.extent[1], tile_side * result.step);
  across_ = ceil_div(result.extent[2], tile_side * result.step);
}

TileRun WinogradTiles::locate(const TensorView& view, int64_t side, Range tiles,
                              TilePlace* places) const {
  const auto [depth, height, width] = view.extent;
  int64_t across = tiles.begin % across_;
  TilePlace* place = places;
  for (int64_t band = tiles.begin / across_; place < places + tiles.size(); ++band, across = 0) {
    const int64_t sheet = band / down_;
    const int64_t plane = view.first[0] + sheet % planes_;
    const int64_t line = view.first[1] + band % down_ * tile_side * view.step;
    const uint8_t lines =
        plane >= 0 && plane < depth ? inside_bits(line, view.step, side, height) : 0;
    const int64_t start = ((sheet / planes_ * depth + plane) * height + line) * width;
    for (; across < across_ && place < places + tiles.size(); ++across) {
      const int64_t column = view.first[2] + across * tile_side * view.step;
      *place++ = {(start + column) * view.channels, lines,
                  inside_bits(column, view.step, side, width)};
    }
  }
  return {view.start,
          view.step * width * view.channels,
          view.step * view.channels,
          view.channels,
          places,
          tiles.size()};
}

}  // namespace convoy::cpu
