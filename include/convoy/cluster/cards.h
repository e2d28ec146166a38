// What can be told of a GPU on a login node.
#pragma once

#include <optional>
#include <string>

namespace convoy {

/// The first architecture that has bf16.
constexpr int least_bf16_architecture = 80;

constexpr int least_tensor_core_architecture = 70;

/// From a card's data sheet, in operations and bytes a second.
struct CardPeaks {
  const char* name;  ///< With its article: "an A100".
  double fp32_flops;
  double half_flops;  ///< Of its tensor cores, on dense 16-bit factors.
  double bandwidth;
};

/// Those of a common card of this architecture, or of the latest before it. None for a card without
/// tensor cores.
std::optional<CardPeaks> peaks_of(int architecture);

/// 70 for "v100", "Tesla V100-SXM2" or "volta". 0 for a name that it does not know.
int architecture_of(const std::string& gpu_type);

/// Throws InputError if a card of this known architecture has no bf16.
void require_bf16(const std::string& card, int architecture);

}  // namespace convoy
