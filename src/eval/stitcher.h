// Blending a network's outputs for overlapping windows into one answer for each case.
#pragma once

#include <atomic>

#include "convoy/data/windows.h"
#include "convoy/io/read_pool.h"

namespace convoy {

/// The answer for a whole case, at the extents of its origin. One of the two lists is empty.
struct StitchedCase {
  int64_t index = 0;
  Extents extents{};
  std::span<const uint16_t> classes;  ///< The likeliest class at each position.
  std::span<const float> values;      ///< [positions..., channel].
  bool is_finite = true;              ///< Whether all that the answer was made from is finite.
};

/// What a network gives at each position of a window.
struct WindowOutput {
  int64_t channels = 1;
  bool has_classes = false;  ///< Whether those are logits. Otherwise they are values.
};

/// Each voxel of a case's grid gets the mean of the probabilities or values of the windows that
/// cover it, weighted by a Gaussian around each window's centre. That is interpolated linearly to
/// the case's origin. A voxel adds its windows in their order, so threads never change a bit.
///
/// Only a *slab* of the grid exists at a time: the slices under one layer of windows, and one more
/// to interpolate with. The slices of a flat image are its lines.
class Stitcher {
 public:
  Stitcher(const WindowLayout& layout, WindowOutput output, int threads);

  /// Takes in the output for a row. A case's rows must come in order, from its first. After its
  /// last one this returns the answer, which lasts until the next call, and otherwise null.
  const StitchedCase* add(int64_t row, std::span<const float> output);

  static int64_t host_bytes(const WindowLayout& layout, WindowOutput output, int threads);

 private:
  /// A position of the answer lies `fraction` of the way from voxel `low` of the grid to the next.
  struct Tap {
    int64_t low = 0;
    float fraction = 0;

    int64_t high() const { return fraction > 0 ? low + 1 : low; }
  };

  struct Axis : AxisTiling {
    std::vector<float> weights;  ///< [window, position in it]. They add up to 1 at each voxel.
    std::vector<Tap> taps;       ///< One for each position of the answer.
    bool is_resampled = false;
  };

  /// The numbers of floats and positions that the largest cases take.
  struct Room {
    int64_t slab = 0;
    int64_t line = 0;
    int64_t positions = 0;
  };

  Stitcher(const WindowLayout& layout, WindowOutput output, int threads, const Room& room);
  static Room room_for(const WindowLayout& layout, int64_t channels);

  void begin_case(int64_t index);
  void clear_slices_before(int64_t end);
  void add_window(const Extents& window, const float* output);
  void answer_slices_before(int64_t end);
  void answer_line(int64_t z, int64_t y);
  void store(const float* line, int64_t first_position, int64_t positions);

  float* line_at(int64_t z, int64_t y);
  /// Calls visit(i) for each i below `count`, on several threads if that much work is worth it.
  template <class Visit>
  void share_out(int64_t count, int64_t floats_each, const Visit& visit);

  const WindowLayout& layout_;
  WindowOutput output_;
  int threads_;
  std::vector<float> slab_;  // a ring of slices
  std::vector<uint16_t> classes_;
  std::vector<float> values_;

  // These are the present case's.
  StitchedCase answer_;
  std::array<Axis, 3> axes_;
  int64_t cleared_slices_ = 0;   // of the grid
  int64_t answered_slices_ = 0;  // of the answer
  std::atomic<bool> is_finite_ = true;

  ReadPool pool_;  // It comes last, since its tasks use the other members.
};

}  // namespace convoy
