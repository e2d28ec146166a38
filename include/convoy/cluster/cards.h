// What can be told of a GPU on a login node.
#pragma once

#include <string>

namespace convoy {

/// The first architecture that has bf16.
constexpr int least_bf16_architecture = 80;

/// 70 for "v100", "Tesla V100-SXM2" or "volta". 0 for a name that it does not know.
int architecture_of(const std::string& gpu_type);

/// Throws InputError if a card of this known architecture has no bf16.
void require_bf16(const std::string& card, int architecture);

}  // namespace convoy
