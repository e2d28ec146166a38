// A convolution's image, seen as the matrix that im2col would make of it, without making it. One
// index of that matrix is a window's position, and the other a term: a tap and a channel.
#pragma once

#include <bit>

#include "convoy/kernels/kernel.h"

namespace convoy::cuda {

/// Divides numbers below 2^31 by a multiplication and a shift, since a GPU has no integer divider.
struct Divisor {
  uint32_t value;
  uint32_t factor;
  uint32_t shift;

  static Divisor of(int64_t number) {
    const auto wide = static_cast<uint64_t>(number);
    const auto bits = static_cast<uint32_t>(31 + std::bit_width(wide - 1));
    return {static_cast<uint32_t>(wide),
            static_cast<uint32_t>(((uint64_t{1} << bits) + wide - 1) / wide), bits};
  }

  CONVOY_KERNEL uint32_t quotient_of(uint32_t n) const { return uint64_t{n} * factor >> shift; }
};

/// What a position or a term adds to an element's offset in the image, and to its three spatial
/// coordinates. Negative parts wrap around, and a coordinate that stays negative is so very large.
struct alignas(16) Place {
  /// A coordinate that is outside any image, whatever is added to it.
  static constexpr uint32_t nowhere = 1U << 30;

  uint32_t offset;
  uint32_t at[3];
};

/// An index with four digits, the last of which runs fastest. A position's digits are its sample
/// and three spatial ones. A term's are three spatial ones and its channel. `FirstSpatial` tells
/// which.
template <int FirstSpatial>
struct UnfoldedIndex {
  uint32_t count;
  Divisor radix[3];  ///< Of the last three digits.
  Place first;
  uint32_t image_stride[4];
  uint32_t step[3];  ///< Of each coordinate.
  /// The same index also leads into one of the product's plain matrices.
  uint32_t matrix_first;
  uint32_t matrix_stride[4];

  struct Located {
    Place in_image;
    uint32_t in_matrix;
  };

  /// An index from `end` on lies nowhere.
  CONVOY_KERNEL Located locate(uint32_t index, uint32_t end) const {
    Located found{first, matrix_first};
    uint32_t rest = index;
    for (int d = 3; d >= 0; --d) {
      const uint32_t outer = d > 0 ? radix[d - 1].quotient_of(rest) : 0;
      const uint32_t digit = d > 0 ? rest - outer * radix[d - 1].value : rest;
      const int axis = d - FirstSpatial;
      found.in_image.offset += digit * image_stride[d];
      if (axis >= 0 && axis < 3) found.in_image.at[axis] += digit * step[axis];
      found.in_matrix += digit * matrix_stride[d];
      rest = outer;
    }
    if (index >= end) found.in_image.at[0] = Place::nowhere;
    return found;
  }
};

using Positions = UnfoldedIndex<1>;
using Terms = UnfoldedIndex<0>;

struct Unfolding {
  Positions positions;
  Terms terms;
};

}  // namespace convoy::cuda
