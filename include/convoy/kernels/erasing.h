// Random erasing: some samples lose a rectangle, which in a volume goes through all slices.
// A signal, whose height is 1, loses a stretch.
#pragma once

#include "convoy/kernels/noise.h"
#include "convoy/kernels/region.h"
#include "convoy/kernels/resized_crop.h"

namespace convoy::kernels {

/// One region per column. The block after those of the box's attempts says whether there is one.
struct ChooseErasures {
  static constexpr const char* name = "choose_erasures";
  ChooseBoxes boxes;  ///< It only draws, and writes nothing. Its fallback is empty.
  float probability;
  int32_t depth;
  Region* regions;

  /// It takes the words that a box's first attempt takes for its area and its left edge.
  CONVOY_KERNEL CropBox draw_stretch(int64_t sample) const {
    const FourWords bits = boxes.random.draw(*boxes.slot, sample, 0);
    const int32_t room = boxes.stored[1];
    const int32_t length =
        smaller(static_cast<int32_t>(rint(boxes.area.at(bits.word[0]))), room - 1);
    return {{0, below(bits.word[3], room - length + 1)}, {1, length}, 0};
  }

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    const uint32_t word = boxes.random.draw(*boxes.slot, sample, ChooseBoxes::attempts).word[0];
    CropBox box{};
    if (unit_interval(word) < probability) {
      box = boxes.stored[0] == 1 ? draw_stretch(sample) : boxes.draw_box(sample);
    }
    regions[sample] = {{0, box.corner[0], box.corner[1]},
                       {depth, box.corner[0] + box.size[0], box.corner[1] + box.size[1]}};
  }
};

struct EraseRegions {
  static constexpr const char* name = "erase_regions";
  RegionGrid grid;
  bool is_random;  ///< Whether the regions get standard normal numbers in place of `value`.
  float value;
  RandomStream random;
  const SlotInfo* slot;
  const float* x;
  float* y;

  CONVOY_KERNEL RegionLine locate(int64_t row) const { return grid.locate(row); }

  CONVOY_KERNEL float filling(int64_t sample, int64_t element) const {
    if (!is_random) return value;
    const FourNormals normals = normals_from(random.draw(*slot, sample, element / 4));
    // An index that is not a constant would move the numbers out of a GPU's registers.
    float chosen = 0;
    for (int k = 0; k < 4; ++k) chosen = k == element % 4 ? normals.value[k] : chosen;
    return chosen;
  }

  CONVOY_KERNEL void run(const RegionLine& line, int64_t column) const {
    const int64_t i = line.sample * grid.sample_size() + line.first + column;
    y[i] = line.covers(column) ? filling(line.sample, line.first + column) : x[i];
  }
};

using ErasingKernels = KernelList<ChooseErasures, EraseRegions>;

}  // namespace convoy::kernels
