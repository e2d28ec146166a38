// Between text and a language model's token numbers.
#pragma once

#include "convoy/data/text.h"

namespace convoy {

/// An empty prompt starts after the end of a line. Throws InputError for a piece that the
/// vocabulary has no token for.
std::vector<int32_t> tokens_of(const std::string& prompt, const Vocabulary& vocabulary);

void append_tokens(std::string& text, const std::vector<int32_t>& numbers,
                   const Vocabulary& vocabulary);

}  // namespace convoy
