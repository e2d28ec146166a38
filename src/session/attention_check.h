// A job tries a GPU's fused attention kernels before it relies on them.
#pragma once

#include "convoy/exec/rank.h"
#include "convoy/selftest/attention_trial.h"

namespace convoy {

bool fuses_attention(const Engine& engine);

/// Throws Error if a fused kernel that the rank's graph needs gives wrong results on its GPU. It
/// borrows the arena, which must not be in use yet.
void require_sound_attention(const Rank& rank);

}  // namespace convoy
