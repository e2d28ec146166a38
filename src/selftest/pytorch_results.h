// PyTorch's float64 results for the table of cases, which tools/make-fixtures stores in
// tests/fixtures/op_results.bin and the build embeds.
//
// Whole results would take megabytes, so each output is stored as a count sketch: its elements are
// dealt in turn to some buckets, and each bucket keeps their sum, taken with pseudo-random signs. A
// wrong element moves its bucket's sum by just its own error, wherever it is. A bucket has at most
// 32 elements, so their rounding errors add little, and in a small output it has one.
#pragma once

#include "convoy/selftest/cases.h"
#include "verdict.h"

namespace convoy::selftest {

/// For each of a case's outputs in fp32, returns the largest error of a bucket, over the output's
/// largest value. Throws Error if the case has no stored results.
std::vector<double> errors_against_pytorch(const Case& row, const std::vector<Floats>& outputs);

}  // namespace convoy::selftest
