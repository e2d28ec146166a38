// The feeds by which a language model's sample and prefill programs learn where their tokens lie.
// A program has those that its layers need.
#pragma once

namespace convoy {

/// int32 [1]: how many tokens the caches hold before the first of the fed ones.
constexpr const char* first_position_feed = "first_position";
/// int32 [1, token]: each token's position, or -1 for padding.
constexpr const char* positions_feed = "positions";
/// int32 [1]: in a program that takes the whole window each time, the position whose scores it
/// gives.
constexpr const char* last_position_feed = "last_position";

}  // namespace convoy
