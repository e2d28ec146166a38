// Functions of single elements, and their fusion. ops.h declares those that many layers use: add,
// multiply, scale, relu, tanh, sigmoid and exp.
//
// Inputs are floats. Where there are several, they are broadcast by NumPy's rules: counted from the
// last, their axes must be equal or 1. All ops here have gradients, as PyTorch defines them, and
// 16-bit forms.
#pragma once

#include "convoy/ops/ops.h"

namespace convoy::ops {

// (x) -> y.

/// With `by_tanh`, it is PyTorch's approximate = "tanh".
OpPtr gelu(bool by_tanh);
OpPtr silu();
OpPtr softplus();
OpPtr hardswish();
OpPtr hardsigmoid();
/// As clamp(), but no gradient passes at the ends.
OpPtr hardtanh(float low, float high);
OpPtr elu(float alpha = 1);
OpPtr mish();
OpPtr negate();
OpPtr abs();
OpPtr floor();
/// Rounds towards zero.
OpPtr trunc();
OpPtr log();
/// log(1 + x) and exp(x) - 1, which keep their precision near zero.
OpPtr log1p();
OpPtr expm1();
OpPtr sqrt();
OpPtr rsqrt();
OpPtr reciprocal();
OpPtr sin();
OpPtr cos();
OpPtr erf();
/// Whole exponents up to 8 in size take multiplications, and 1/2 takes a root. Others take exp()
/// and log(), so their results end at exp(88).
OpPtr pow(float exponent);
/// Either end may be infinite. NaN stays NaN.
OpPtr clamp(float low, float high);
/// y = x, but no gradient flows back.
OpPtr stop_gradient();
/// (int32 x) -> x as fp32.
OpPtr to_float();
/// (x) -> x as int32, rounded towards zero. What int32 cannot hold, NaN included, becomes -1.
OpPtr to_int32();

// (a, b) -> y.

/// As add(), but in mixed precision its result stays fp32. It suits a sum of many small terms, such
/// as a transformer's residual stream.
OpPtr add_in_fp32();
OpPtr subtract();
OpPtr divide();
/// In these two, NaN wins.
OpPtr maximum();
OpPtr minimum();
/// a where it is positive, and a * b elsewhere.
OpPtr prelu();

enum class Relation { less, less_equal, greater, greater_equal, equal, not_equal };

/// (a, b) -> 1.0 where the relation holds, and 0.0 elsewhere. No gradient flows back.
OpPtr compare(Relation relation);

/// (condition, a, b) -> a where the condition is not zero, and b elsewhere.
OpPtr where();

/// An elementwise op with a constant in place of one of its inputs, which stays fp32 in any
/// precision. with_scalar(subtract(), 0, 1) is (x) -> 1 - x.
OpPtr with_scalar(const OpPtr& op, size_t position, float value);

/// The same function, but mixed precision leaves its inputs and its result in fp32.
OpPtr in_fp32(const OpPtr& op);

/// Computes an elementwise op on the host, for inputs of one length. The results have the bits that
/// an engine gives. With `is_exact`, arithmetic and comparisons work in double instead, so that
/// they keep whole numbers up to 2^53.
std::vector<double> evaluate(const Op& op, const std::vector<std::vector<double>>& inputs,
                             bool is_exact);

/// Makes one node of each chain of elementwise ops, casts and dense layers' biases, going by shapes
/// and types alone. It changes no bit in any precision. Call it on a finished program, after
/// mix_precision() and before the rewrites that save memory.
void fuse_elementwise(Program& program);

}  // namespace convoy::ops
