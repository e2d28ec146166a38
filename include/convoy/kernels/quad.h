// The GPU's vector type: four floats that one thread moves in a single access.
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

struct Quad {
  float lane[4];

  Quad() = default;
  CONVOY_KERNEL Quad(float value) : lane{value, value, value, value} {}
  CONVOY_KERNEL Quad(float a, float b, float c, float d) : lane{a, b, c, d} {}
  CONVOY_KERNEL float& operator[](int i) { return lane[i]; }
  CONVOY_KERNEL float operator[](int i) const { return lane[i]; }
};

struct QuadMask {
  bool lane[4];
};

#define CONVOY_QUAD_OPERATOR(Result, op)                             \
  CONVOY_KERNEL Result operator op(const Quad& a, const Quad& b) {   \
    return {a[0] op b[0], a[1] op b[1], a[2] op b[2], a[3] op b[3]}; \
  }
CONVOY_QUAD_OPERATOR(Quad, +)
CONVOY_QUAD_OPERATOR(Quad, -)
CONVOY_QUAD_OPERATOR(Quad, *)
CONVOY_QUAD_OPERATOR(Quad, /)
CONVOY_QUAD_OPERATOR(QuadMask, <)
CONVOY_QUAD_OPERATOR(QuadMask, <=)
CONVOY_QUAD_OPERATOR(QuadMask, >)
CONVOY_QUAD_OPERATOR(QuadMask, ==)
CONVOY_QUAD_OPERATOR(QuadMask, !=)
#undef CONVOY_QUAD_OPERATOR

CONVOY_KERNEL Quad operator-(const Quad& a) {
  return {-a[0], -a[1], -a[2], -a[3]};
}

CONVOY_KERNEL void operator+=(Quad& a, const Quad& b) {
  a = a + b;
}

CONVOY_KERNEL void operator-=(Quad& a, const Quad& b) {
  a = a - b;
}

CONVOY_KERNEL QuadMask operator|(QuadMask a, QuadMask b) {
  for (int i = 0; i < 4; ++i) a.lane[i] = a.lane[i] || b.lane[i];
  return a;
}

CONVOY_KERNEL Quad select(QuadMask condition, Quad if_true, Quad if_false) {
  for (int i = 0; i < 4; ++i) if_false[i] = condition.lane[i] ? if_true[i] : if_false[i];
  return if_false;
}

CONVOY_KERNEL Quad power_of_two(Quad n) {
  return {power_of_two(n[0]), power_of_two(n[1]), power_of_two(n[2]), power_of_two(n[3])};
}

// A wide access that is not aligned faults on a GPU. Rows whose length is no multiple of four start
// at such addresses, and take four narrow ones.

template <>
CONVOY_KERNEL Quad load<Quad>(const float* source) {
#ifdef __CUDA_ARCH__
  if (reinterpret_cast<uintptr_t>(source) % sizeof(float4) == 0) {
    const float4 wide = *reinterpret_cast<const float4*>(source);
    return {wide.x, wide.y, wide.z, wide.w};
  }
#endif
  return {source[0], source[1], source[2], source[3]};
}

template <>
CONVOY_KERNEL void store<Quad>(float* destination, Quad value) {
#ifdef __CUDA_ARCH__
  if (reinterpret_cast<uintptr_t>(destination) % sizeof(float4) == 0) {
    // Unlike an assignment, this cannot be merged with the narrow stores below.
    __stwb(reinterpret_cast<float4*>(destination), {value[0], value[1], value[2], value[3]});
    return;
  }
#endif
  for (int i = 0; i < 4; ++i) destination[i] = value[i];
}

}  // namespace convoy::kernels
