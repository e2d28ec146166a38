// PUBLIC API. What the functor of a custom layer is written with; see docs/jobs.md.
//
//   struct Swish {
//     template <class T>
//     CONVOY_FUNCTION T operator()(T x, T beta) const { return x * sigmoid(beta * x); }
//   };
//
// T is a number of convoy's choosing, which also finds the gradient. It converts from float, and
// has
//   a + b, a - b, a * b, a / b, -a, and += -= *= /=
//   abs, sqrt, exp, log, tanh, sigmoid, sin, cos, round, min(a, b), max(a, b)
//   select(a < b, if_true, if_false), with any of < <= > >= == !=
//   detach(a): the same value, through which no gradient flows
// Call these without a namespace. The header that this one includes is not public.
#pragma once

#include "convoy/kernels/number.h"

/// Marks operator(), and each function that it calls, for both engines.
#define CONVOY_FUNCTION CONVOY_KERNEL
