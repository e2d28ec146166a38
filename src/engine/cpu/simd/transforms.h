// Winograd's transforms for tiles of 4x4 outputs and filters of `taps` a side, which is 2 or 3.
// Polynomials are evaluated at 0, a, -a, b and -b, and for 3 taps at infinity too.
#pragma once

#include "vector.h"

namespace convoy::cpu::simd {

/// Along one axis. Each function maps its `in` vectors to its `out` vectors.
template <int taps>
struct Axis {
  static constexpr int points = tile_side + taps - 1;

  // Exact in binary, and with a fraction of the rounding error of 1 and 2.
  static constexpr float a = 0.625F;
  static constexpr float b = 1.5F;
  static constexpr float aa = a * a;
  static constexpr float bb = b * b;
  // The interpolation's divisors go with the filter.
  static constexpr float at_0 = 1 / (aa * bb);
  static constexpr float at_a = 1 / (2 * aa * (aa - bb));
  static constexpr float at_b = 1 / (2 * bb * (bb - aa));

  CONVOY_KERNEL static void plus_and_minus(Vector even, float factor, Vector odd, Vector* pair) {
    pair[0] = fused(factor, odd, even);
    pair[1] = fused(-factor, odd, even);
  }

  struct FromInput {
    static constexpr int in = points;
    static constexpr int out = points;
    CONVOY_KERNEL static void apply(const Vector* x, Vector* v) {
      v[0] = fused(aa * bb, x[0], fused(-aa - bb, x[2], x[4]));
      plus_and_minus(fused(-bb, x[2], x[4]), a, fused(-bb, x[1], x[3]), v + 1);
      plus_and_minus(fused(-aa, x[2], x[4]), b, fused(-aa, x[1], x[3]), v + 3);
      if constexpr (taps == 3) v[5] = fused(aa * bb, x[1], fused(-aa - bb, x[3], x[5]));
    }
  };

  struct FromFilter {
    static constexpr int in = taps;
    static constexpr int out = points;
    CONVOY_KERNEL static void apply(const Vector* w, Vector* u) {
      u[0] = at_0 * w[0];
      if constexpr (taps == 3) {
        plus_and_minus(at_a * fused(aa, w[2], w[0]), at_a * a, w[1], u + 1);
        plus_and_minus(at_b * fused(bb, w[2], w[0]), at_b * b, w[1], u + 3);
        u[5] = w[2];
      } else {
        plus_and_minus(at_a * w[0], at_a * a, w[1], u + 1);
        plus_and_minus(at_b * w[0], at_b * b, w[1], u + 3);
      }
    }
  };

  struct ToOutput {
    static constexpr int in = points;
    static constexpr int out = tile_side;
    CONVOY_KERNEL static void apply(const Vector* m, Vector* y) {
      y[0] = m[0] + (m[1] + m[2]) + (m[3] + m[4]);
      y[1] = fused(b, m[3] - m[4], a * (m[1] - m[2]));
      y[2] = fused(bb, m[3] + m[4], aa * (m[1] + m[2]));
      if constexpr (taps == 3) {
        y[3] = fused(bb * b, m[3] - m[4], fused(aa * a, m[1] - m[2], m[5]));
      } else {
        y[3] = fused(bb * b, m[3] - m[4], aa * a * (m[1] - m[2]));
      }
    }
  };

  /// The transpose of ToOutput.
  struct FromOutputGradient {
    static constexpr int in = tile_side;
    static constexpr int out = points;
    CONVOY_KERNEL static void apply(const Vector* y, Vector* m) {
      m[0] = y[0];
      plus_and_minus(fused(aa, y[2], y[0]), a, fused(aa, y[3], y[1]), m + 1);
      plus_and_minus(fused(bb, y[2], y[0]), b, fused(bb, y[3], y[1]), m + 3);
      if constexpr (taps == 3) m[5] = y[3];
    }
  };

  /// The transpose of FromFilter.
  struct ToFilterGradient {
    static constexpr int in = points;
    static constexpr int out = taps;
    CONVOY_KERNEL static void apply(const Vector* u, Vector* w) {
      w[0] = fused(at_b, u[3] + u[4], fused(at_a, u[1] + u[2], at_0 * u[0]));
      w[1] = fused(at_b * b, u[3] - u[4], at_a * a * (u[1] - u[2]));
      if constexpr (taps == 3) {
        w[2] = fused(at_b * bb, u[3] + u[4], fused(at_a * aa, u[1] + u[2], u[5]));
      }
    }
  };
};

/// Applies Map along both axes, from read(line, column) to write(line, column, vector).
template <class Map, class Read, class Write>
CONVOY_KERNEL void transform(const Read& read, const Write& write) {
  Vector half[Map::out][Map::in];
  CONVOY_UNROLLED
  for (int i = 0; i < Map::in; ++i) {
    Vector in[Map::in];
    Vector out[Map::out];
    CONVOY_UNROLLED
    for (int j = 0; j < Map::in; ++j) in[j] = read(i, j);
    Map::apply(in, out);
    CONVOY_UNROLLED
    for (int j = 0; j < Map::out; ++j) half[j][i] = out[j];
  }
  CONVOY_UNROLLED
  for (int j = 0; j < Map::out; ++j) {
    Vector out[Map::out];
    Map::apply(half[j], out);
    CONVOY_UNROLLED
    for (int i = 0; i < Map::out; ++i) write(i, j, out[i]);
  }
}

template <class Map, class Read>
CONVOY_KERNEL void transform_to_points(const Read& read, float* to, int64_t point) {
  transform<Map>(read, [=](int i, int j, Vector v) { store(to + (j * Map::out + i) * point, v); });
}

template <class Map, class Write>
CONVOY_KERNEL void transform_from_points(const float* from, int64_t point, const Write& write) {
  transform<Map>([=](int i, int j) { return load(from + (j * Map::in + i) * point); }, write);
}

CONVOY_KERNEL bool holds(TilePlace place, int line, int column) {
  return (place.lines >> line & 1) != 0 && (place.columns >> column & 1) != 0;
}

template <class Map, class T>
[[gnu::flatten]] static void from_tiles(const TileRun& tiles, Points to) {
  const TileRun run = tiles;
  for (int64_t tile = 0; tile < run.count; ++tile) {
    const TilePlace place = run.places[tile];
    for (int64_t c = 0; c < run.channels; c += lanes) {
      const T* corner = static_cast<const T*>(run.tensor) + place.corner + c;
      const auto read = [&](int i, int j) {
        return holds(place, i, j) ? load(corner + i * run.line + j * run.column) : Vector{};
      };
      transform_to_points<Map>(read, to.first + tile * run.channels + c, to.point);
    }
  }
}

template <class Map, class T>
[[gnu::flatten]] static void to_tiles(const TileRun& tiles, Points from) {
  const TileRun run = tiles;
  for (int64_t tile = 0; tile < run.count; ++tile) {
    const TilePlace place = run.places[tile];
    for (int64_t c = 0; c < run.channels; c += lanes) {
      T* corner = static_cast<T*>(run.tensor) + place.corner + c;
      transform_from_points<Map>(from.first + tile * run.channels + c, from.point,
                                 [&](int i, int j, Vector y) {
                                   if (holds(place, i, j))
                                     store(corner + i * run.line + j * run.column, y);
                                 });
    }
  }
}

template <class Map, class T>
[[gnu::flatten]] static void from_filter(const FilterPart& part, Points to) {
  const FilterPart w = part;
  for (int64_t output = 0; output < w.outputs; ++output) {
    for (int64_t input = 0; input < w.inputs; input += lanes) {
      const T* corner = static_cast<const T*>(w.first) + output * w.output + input;
      transform_to_points<Map>(
          [&](int i, int j) { return load(corner + i * w.line + j * w.column); },
          to.first + output * w.inputs + input, to.point);
    }
  }
}

template <class Map, class T>
[[gnu::flatten]] static void from_filter_transposed(const FilterPart& part, Points to) {
  const FilterPart w = part;
  for (int64_t input = 0; input < w.inputs; input += lanes) {
    for (int64_t output = 0; output < w.outputs; output += lanes) {
      Vector blocks[Map::in * Map::in][lanes];
      for (int tap = 0; tap < Map::in * Map::in; ++tap) {
        const T* corner = static_cast<const T*>(w.first) + output * w.output + input +
                          tap / Map::in * w.line + tap % Map::in * w.column;
        CONVOY_UNROLLED
        for (int row = 0; row < lanes; ++row) blocks[tap][row] = load(corner + row * w.output);
        transpose(blocks[tap]);
      }
      for (int row = 0; row < lanes; ++row) {
        transform_to_points<Map>([&](int i, int j) { return blocks[i * Map::in + j][row]; },
                                 to.first + (input + row) * w.outputs + output, to.point);
      }
    }
  }
}

template <class Map, class T>
[[gnu::flatten]] static void to_filter(const FilterPart& part, Points from) {
  const FilterPart w = part;
  for (int64_t output = 0; output < w.outputs; ++output) {
    for (int64_t input = 0; input < w.inputs; input += lanes) {
      T* corner = static_cast<T*>(w.first) + output * w.output + input;
      transform_from_points<Map>(
          from.first + output * w.inputs + input, from.point,
          [&](int i, int j, Vector dw) { store(corner + i * w.line + j * w.column, dw); });
    }
  }
}

template <int taps, class T>
static constexpr WinogradKernels winograd_kernels() {
  using Maps = Axis<taps>;
  return {from_tiles<typename Maps::FromInput, T>,
          from_tiles<typename Maps::FromOutputGradient, T>,
          to_tiles<typename Maps::ToOutput, T>,
          from_filter<typename Maps::FromFilter, T>,
          from_filter_transposed<typename Maps::FromFilter, T>,
          to_filter<typename Maps::ToFilterGradient, T>};
}

}  // namespace convoy::cpu::simd
