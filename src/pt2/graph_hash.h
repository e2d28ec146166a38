#pragma once

#include "convoy/base/hash.h"
#include "convoy/pt2/archive.h"

namespace convoy::pt2 {

/// Adds all that decides what the program computes, except the values of its stored tensors. Runs
/// store the result, so it must not change for the same file.
void add_program(Hasher& hasher, const Program& program);

}  // namespace convoy::pt2
