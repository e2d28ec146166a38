#pragma once

#include <array>

#include "onednn.h"
#include "page_buffer.h"
#include "product_kernels.h"

namespace convoy::cpu {

struct CompiledKernel;

/// A thread's two buffers: for operands in another layout, and for operands in fp32.
enum class Staging { rearranged, widened };

/// Null where oneDNN does all products. The instruction set is a wish, and changes no bits.
const ProductKernels* products_for(std::string_view instruction_set);

/// The code and the scratch memory that stages work with.
class Toolkit {
 public:
  /// With no threads it only counts what is reserved, and no stage that uses it can run.
  Toolkit(int threads, const CompiledKernel* map_kernels, const ProductKernels* product_kernels)
      : onednn(threads), kernels(map_kernels), products(product_kernels), buffers_(threads) {}

  /// Call it while preparing.
  void reserve_staging(int64_t floats, Staging which = Staging::rearranged) {
    int64_t& most = staging_bytes_[static_cast<size_t>(which)];
    most = std::max(most, byte_count({floats}, DType::f32));
    for (auto& own : buffers_) own[static_cast<size_t>(which)].reserve(most);
  }

  float* staging(int thread, Staging which = Staging::rearranged) const {
    return static_cast<float*>(buffers_[thread][static_cast<size_t>(which)].data());
  }

  /// For each thread.
  int64_t staging_bytes() const { return staging_bytes_[0] + staging_bytes_[1]; }

  /// It needs `products`.
  const StorageKernels& for_type(DType type) const {
    if (type == DType::f32) return products->fp32;
    return type == DType::bf16 ? products->bf16 : products->fp16;
  }

  OneDnn onednn;
  const CompiledKernel* const kernels;
  const ProductKernels* const products;  ///< Null on a processor that has none.

 private:
  std::vector<std::array<PageBuffer, 2>> buffers_;
  std::array<int64_t, 2> staging_bytes_{};
};

}  // namespace convoy::cpu
