// The matrix product behind the simulated GEMM and convolutions.
#pragma once

#include <cstdint>

namespace convoy::simulator {

template <class Value>
struct Strided {
  Value* data;
  int64_t row_stride;
  int64_t column_stride;

  Value& at(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  Strided transposed() const { return {data, column_stride, row_stride}; }
};

/// c = alpha a b + beta c, where a is m by k and b is k by n.
struct Product {
  int64_t m, n, k;
  Strided<const float> a, b;
  Strided<float> c;
  float alpha = 1;
  float beta = 0;  ///< when zero, c is not read
};

/// The order of each sum depends only on k, so no address, stride or processor changes a bit.
void multiply(const Product& product);

}  // namespace convoy::simulator
