// The convolutions for which some of oneDNN's kernels give wrong numbers or write out of bounds.
// They were found by trying random shapes against plain sums, on versions 2.6 and 3.13. The rules
// cover every failure that was seen. tests/selftest/selftest_test.cpp has a shape for each.
#pragma once

#include <string_view>

#include "convoy/device/command.h"

namespace convoy::cpu {

/// Whether the pass must be widened to fp32, although the processor multiplies bf16.
bool is_faulty_in_bf16(ConvPass pass, const ConvShape& shape);

/// Whether oneDNN's next choice must stand in for the implementation of this name.
bool is_faulty(std::string_view implementation, ConvPass pass, const ConvShape& shape);

}  // namespace convoy::cpu
