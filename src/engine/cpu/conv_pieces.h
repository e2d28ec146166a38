// Cutting a convolution into smaller convolutions over contiguous parts of x and y.
#pragma once

#include "convoy/device/command.h"

namespace convoy::cpu {

struct ConvPiece {
  ConvShape shape;
  int64_t x_offset = 0;  ///< In elements.
  int64_t y_offset = 0;
};

/// At most `most` pieces: runs of samples, or slabs of a sample's outermost axis where samples are
/// few and large. They divide up x for the data gradient, and y for the other passes.
std::vector<ConvPiece> cut_convolution(ConvPass pass, const ConvShape& shape, int64_t most);

}  // namespace convoy::cpu
