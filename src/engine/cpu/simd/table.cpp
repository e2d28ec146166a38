// Compiled once per instruction set.
#include "attention.h"
#include "copies.h"
#include "multiply.h"
#include "transforms.h"

namespace convoy::cpu {
namespace {

template <class T>
constexpr StorageKernels storage_kernels() {
  return {{simd::winograd_kernels<2, T>(), simd::winograd_kernels<3, T>()},
          simd::copy_rows<T>,
          simd::transpose_rows<T>,
          simd::round_rows<T>};
}

}  // namespace

const ProductKernels* CONVOY_PRODUCT_TABLE() {
  static constexpr ProductKernels table{simd::multiply, storage_kernels<float>(),
                                        storage_kernels<kernels::Bf16>(),
                                        storage_kernels<kernels::Fp16>(), simd::attention_loops};
  return &table;
}

}  // namespace convoy::cpu
