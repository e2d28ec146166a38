// A convolution's pass in fp32, as the product of an unfolded image and a plain matrix.
//
//   pass              rows        depth       image   matrix   columns           result
//   forward           positions   terms       x       w        output channels   y
//   data gradient     positions   terms       dy      w        input channels    dx
//   weight gradient   terms       positions   x       dy       output channels   dw
//
// A block of threads takes a tile of the result and one part of the depth. Each element of a part
// is summed by one thread, in the order of the depth, so the bits are the same on every card.
#pragma once

#include "convoy/device/command.h"
#include "convoy/engine/cuda_kernel.h"
#include "convoy/kernels/multiply_add.h"
#include "unfolding.h"

#ifdef __CUDA_ARCH__
#define CONVOY_UNROLLED _Pragma("unroll")
#else
#define CONVOY_UNROLLED
#endif

namespace convoy::cuda {

/// The kernel's second argument. Its first is the Unfolding.
struct ProductOperands {
  const float* image;
  const float* matrix;
  float* result;
  uint32_t extent[3];  ///< Of the image.
  uint32_t columns;
  uint32_t part_length;  ///< A multiple of ProductTile::depth.
  uint32_t part_stride;  ///< From one part's result to the next one's.
};

struct ProductTile {
  static constexpr int rows = 128;
  static constexpr int depth = 16;
  static constexpr int threads = 128;
  static constexpr int least_columns = 16;
  static constexpr int most_columns = 64;
  /// On a multiprocessor. With four, the widest tile would spill registers.
  static constexpr int64_t resident_blocks = 3;
};

/// Four adjacent floats in shared memory, which move as one.
using Four = kernels::AlignedPack<float>;

/// One operand's slice of ProductTile::depth by `Side`, on its way from global memory through the
/// threads' registers into shared memory. A thread moves a few Vs, all from one index of the depth.
/// A V's elements are adjacent in global memory: along the depth, or else along the side.
template <class V, int Side, bool IsAlongDepth>
struct Slice {
  static constexpr int width = kernels::width<V>;
  static constexpr int loads = Side * ProductTile::depth / width / ProductTile::threads;
  static constexpr int adjacent_threads =
      IsAlongDepth ? ProductTile::depth / width : ProductTile::threads / ProductTile::depth;
  /// The padding spreads a transposing store over the banks.
  using Shared = float[ProductTile::depth][Side + 4];

  V value[loads];

  CONVOY_KERNEL static uint32_t depth_of(uint32_t thread) {
    return IsAlongDepth ? thread % adjacent_threads * width : thread / adjacent_threads;
  }

  CONVOY_KERNEL static uint32_t side_of(uint32_t thread, int load) {
    if (IsAlongDepth) return thread / adjacent_threads + load * (Side / loads);
    return (thread % adjacent_threads + load * adjacent_threads) * width;
  }

  CONVOY_KERNEL void store(uint32_t thread, Shared& shared) const {
    CONVOY_UNROLLED
    for (int i = 0; i < loads; ++i) {
      if constexpr (IsAlongDepth && width > 1) {
        CONVOY_UNROLLED
        for (int k = 0; k < width; ++k)
          shared[depth_of(thread) + k][side_of(thread, i)] = value[i][k];
      } else {
        kernels::store(&shared[depth_of(thread)][side_of(thread, i)], value[i]);
      }
    }
  }
};

/// V is Four where the channels and the addresses allow it, and otherwise float. The narrowest tile
/// is for the odd channel counts at a network's ends, and so reads its matrix in floats.
template <ConvPass Pass, int Columns, class V>
struct ProductBlock {
  static constexpr bool sums_positions = Pass == ConvPass::weight_gradient;
  using MatrixV = std::conditional_t<(Columns > ProductTile::least_columns), V, float>;
  using ImageSlice = Slice<V, ProductTile::rows, !sums_positions>;
  using MatrixSlice = Slice<MatrixV, Columns, Pass == ConvPass::forward>;

  /// A thread's sums are squares of 4 by 4, spread evenly over the tile.
  static constexpr int squares_across = Columns == ProductTile::most_columns ? 2 : 1;
  static constexpr int squares_down = Columns == ProductTile::least_columns ? 1 : 2;
  static constexpr int threads_across = Columns / 4 / squares_across;

  /// The slices are kept twice, so that one pair is filled while the other is multiplied.
  struct alignas(16) Shared {
    typename ImageSlice::Shared image[2];
    typename MatrixSlice::Shared matrix[2];
    Place row[ProductTile::rows];
  };

  struct Registers {
    Four sums[4 * squares_down][squares_across];
  };

  const Unfolding& unfolding;
  const ProductOperands& operands;
  Shared& shared;
  uint32_t first_row = 0;
  uint32_t first_column = 0;
  uint32_t part = 0;
  uint32_t depth_end = 0;

  /// each_thread(work) calls work(thread, registers) for all threads, and waits for them. The
  /// registers start as zeros.
  template <class EachThread>
  CONVOY_KERNEL void run(uint32_t block, const EachThread& each_thread) {
    choose_tile(block);
    const uint32_t depth_start = part * operands.part_length;
    each_thread([&](uint32_t thread, Registers& /*own*/) {
      shared.row[thread] = rows().locate(first_row + thread, rows().count).in_image;
    });
    each_thread([&](uint32_t thread, Registers& /*own*/) {
      fetch_image(thread, depth_start).store(thread, shared.image[0]);
      fetch_matrix(thread, depth_start).store(thread, shared.matrix[0]);
    });
    int current = 0;
    CONVOY_ROLLED
    for (uint32_t k = depth_start; k < depth_end; k += ProductTile::depth, current ^= 1) {
      // The slices beyond the last are zeros that cost no access.
      each_thread([&](uint32_t thread, Registers& own) {
        const ImageSlice image = fetch_image(thread, k + ProductTile::depth);
        const MatrixSlice matrix = fetch_matrix(thread, k + ProductTile::depth);
        multiply(thread, own, current);
        image.store(thread, shared.image[current ^ 1]);
        matrix.store(thread, shared.matrix[current ^ 1]);
      });
    }
    each_thread([&](uint32_t thread, Registers& own) { write_sums(thread, own); });
  }

  CONVOY_KERNEL const auto& rows() const {
    if constexpr (sums_positions) {
      return unfolding.terms;
    } else {
      return unfolding.positions;
    }
  }

  CONVOY_KERNEL const auto& depth() const {
    if constexpr (sums_positions) {
      return unfolding.positions;
    } else {
      return unfolding.terms;
    }
  }

  /// Neighbouring blocks read the same rows of the image, and find them in the cache.
  CONVOY_KERNEL void choose_tile(uint32_t block) {
    const uint32_t across = (operands.columns + Columns - 1) / Columns;
    const uint32_t down = (rows().count + ProductTile::rows - 1) / ProductTile::rows;
    first_column = block % across * Columns;
    first_row = block / across % down * ProductTile::rows;
    part = block / across / down;
    const uint32_t part_end = (part + 1) * operands.part_length;
    depth_end = part_end < depth().count ? part_end : depth().count;
  }

  /// The padding, and all beyond the matrix's edges, is zeros.
  CONVOY_KERNEL ImageSlice fetch_image(uint32_t thread, uint32_t k) const {
    const Place own = depth().locate(k + ImageSlice::depth_of(thread), depth_end).in_image;
    ImageSlice slice;
    CONVOY_UNROLLED
    for (int i = 0; i < ImageSlice::loads; ++i) {
      const Place row = shared.row[ImageSlice::side_of(thread, i)];
      bool is_inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        is_inside &= own.at[axis] + row.at[axis] < operands.extent[axis];
      }
      slice.value[i] = 0.0F;
      if (is_inside) slice.value[i] = kernels::load<V>(operands.image + (own.offset + row.offset));
    }
    return slice;
  }

  CONVOY_KERNEL MatrixSlice fetch_matrix(uint32_t thread, uint32_t k) const {
    const uint32_t index = k + MatrixSlice::depth_of(thread);
    // Only the data gradient takes its matrix's rows in another order than they are stored in.
    uint32_t start = sums_positions ? index * operands.columns : index;
    if (Pass == ConvPass::data_gradient) start = depth().locate(index, depth_end).in_matrix;
    const uint32_t stride = Pass == ConvPass::forward ? depth().count : 1;
    MatrixSlice slice;
    CONVOY_UNROLLED
    for (int i = 0; i < MatrixSlice::loads; ++i) {
      const uint32_t column = first_column + MatrixSlice::side_of(thread, i);
      slice.value[i] = 0.0F;
      if (index < depth_end && column < operands.columns) {
        slice.value[i] = kernels::load<MatrixV>(operands.matrix + (start + column * stride));
      }
    }
    return slice;
  }

  CONVOY_KERNEL static uint32_t row_of(uint32_t thread, int square) {
    return thread / threads_across * 4 + square * (ProductTile::rows / squares_down);
  }

  CONVOY_KERNEL static uint32_t column_of(uint32_t thread, int square) {
    return thread % threads_across * 4 + square * (Columns / squares_across);
  }

  CONVOY_KERNEL void multiply(uint32_t thread, Registers& own, int current) const {
    CONVOY_UNROLLED
    for (int k = 0; k < ProductTile::depth; ++k) {
      Four a[squares_down];
      Four b[squares_across];
      for (int i = 0; i < squares_down; ++i)
        a[i] = Four::load(&shared.image[current][k][row_of(thread, i)]);
      for (int j = 0; j < squares_across; ++j)
        b[j] = Four::load(&shared.matrix[current][k][column_of(thread, j)]);
      CONVOY_UNROLLED
      for (int r = 0; r < 4 * squares_down; ++r) {
        CONVOY_UNROLLED
        for (int j = 0; j < squares_across; ++j) {
          Four& sums = own.sums[r][j];
          for (int c = 0; c < 4; ++c)
            sums[c] = kernels::multiply_add(a[r / 4][r % 4], b[j][c], sums[c]);
        }
      }
    }
  }

  CONVOY_KERNEL void write_sums(uint32_t thread, const Registers& own) const {
    float* result = operands.result + size_t{part} * operands.part_stride;
    const uint32_t stride = sums_positions ? rows().count : 1;
    CONVOY_UNROLLED
    for (int r = 0; r < 4 * squares_down; ++r) {
      const uint32_t row = first_row + row_of(thread, r / 4) + r % 4;
      if (row >= rows().count) continue;
      float* line = result + (Pass == ConvPass::data_gradient
                                  ? rows().locate(row, row + 1).in_matrix
                                  : row * (sums_positions ? 1 : operands.columns));
      CONVOY_UNROLLED
      for (int j = 0; j < squares_across; ++j) {
        const uint32_t column = first_column + column_of(thread, j);
        if (!sums_positions && column + 4 <= operands.columns) {
          __builtin_bit_cast(kernels::Quad, own.sums[r][j]).store(line + column);
          continue;
        }
        CONVOY_UNROLLED
        for (int c = 0; c < 4; ++c) {
          const uint32_t element = (column + c) * stride;
          if (column + c < operands.columns) line[element] = own.sums[r][j][c];
        }
      }
    }
  }
};

/// The general variant loads floats, and the aligned one Fours. `columns` is 16, 32 or 64.
const CompiledKernel& compiled_product(ConvPass pass, int columns);

#ifdef __CUDACC__
template <class Block>
static __global__ void __launch_bounds__(ProductTile::threads, ProductTile::resident_blocks)
    product_on_device(const __grid_constant__ Unfolding unfolding,
                      const __grid_constant__ ProductOperands operands) {
  __shared__ typename Block::Shared shared;
  typename Block::Registers own{};
  Block{unfolding, operands, shared}.run(blockIdx.x, [&](const auto& work) {
    work(threadIdx.x, own);
    __syncthreads();
  });
}

/// On the host, the threads take turns.
template <class Block>
struct HostThreads {
  typename Block::Registers* registers;

  template <class Work>
  CONVOY_KERNEL void operator()(const Work& work) const {
    for (uint32_t thread = 0; thread < ProductTile::threads; ++thread)
      work(thread, registers[thread]);
  }
};

template <class Block>
static void product_on_host(void** arguments, unsigned blocks, unsigned /*threads_per_block*/) {
  const auto unfolding = argument_at<Unfolding>(arguments[0]);
  const auto operands = argument_at<ProductOperands>(arguments[1]);
  typename Block::Shared shared;
  for (unsigned block = 0; block < blocks; ++block) {
    typename Block::Registers registers[ProductTile::threads]{};
    Block{unfolding, operands, shared}.run(block, HostThreads<Block>{registers});
  }
}
#endif

}  // namespace convoy::cuda
