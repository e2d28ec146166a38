#include <algorithm>
#include <cstring>

#include "convoy/base/error.h"
#include "table.h"

namespace convoy::selftest {
namespace {

/// For each case: its key, the number of its sums, and the sums of each output in turn, as floats.
constexpr char stored_results[] =
#include "pytorch_results.inc"
    ;

/// Returns nothing if no case has that key.
Floats find_sums(uint32_t key) {
  for (size_t at = 0; at + 1 < sizeof stored_results;) {
    struct {
      uint32_t key;
      uint32_t count;
    } header{};
    std::memcpy(&header, stored_results + at, sizeof header);
    at += sizeof header;
    if (header.key == key) {
      Floats sums(header.count);
      std::memcpy(sums.data(), stored_results + at, sums.size() * sizeof(float));
      return sums;
    }
    at += header.count * sizeof(float);
  }
  return {};
}

/// This is sketch() in tools/python/op_fixtures.py.
std::vector<double> sketch(const Floats& output) {
  std::vector<double> sums(
      std::max(std::min<size_t>(output.size(), 128), (output.size() + 31) / 32));
  for (uint64_t i = 0; i < output.size(); ++i) {
    const bool is_negated = (i * i * 0x9e37'79b9'7f4a'7c15) >> 63 != 0;
    sums[i % sums.size()] += is_negated ? -output[i] : output[i];
  }
  return sums;
}

}  // namespace

std::vector<double> errors_against_pytorch(const Case& row, const std::vector<Floats>& outputs) {
  const Floats stored = find_sums(row.key());
  std::vector<double> errors;
  size_t used = 0;
  for (const Floats& output : outputs) {
    std::vector<double> differences = sketch(output);
    if (used + differences.size() > stored.size()) {
      throw Error("this build lacks PyTorch's results for the case; run tools/make-fixtures");
    }
    for (double& difference : differences) difference -= stored[used++];
    errors.push_back(relative_error(differences, output));
  }
  return errors;
}

}  // namespace convoy::selftest
