// Trying convolution commands at their full size, which can be gigabytes.
#pragma once

#include "conv_reference.h"

namespace convoy::selftest {

/// Holds the memory for some commands of one element type, which take it in turn. The two factors
/// repeat short runs of random numbers, so the host keeps no copy of any operand.
class ConvTrial {
 public:
  ConvTrial(Engine& engine, std::span<const ConvCommand> commands);

  /// Runs one of those commands twice, with nothing changed but its addresses. It compares some
  /// elements of the result with float64 sums, and fills in the error and any problem.
  void run(const ConvCommand& command, const std::string& label, SelfTestResult& result);

 private:
  struct Factor {
    Floats period;
    std::byte* memory = nullptr;
  };
  struct Outcome {
    std::vector<float> sampled;
    std::string hash;  ///< It covers the whole result.
  };

  Factor make_factor(Floats period, int64_t bytes);
  void upload_repeatedly(std::byte* to, int64_t bytes, std::span<const std::byte> pattern);
  Outcome read_result(const std::byte* start, int64_t bytes, const std::vector<int64_t>& sampled);

  Engine& engine_;
  DType type_;
  std::array<Factor, 2> factors_;
  std::byte* result_ = nullptr;
  std::byte* workspace_ = nullptr;
};

}  // namespace convoy::selftest
