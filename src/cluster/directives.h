// The head of a script, in each scheduler's dialect.
#pragma once

#include "convoy/cluster/script.h"

namespace convoy {

/// What a name in a directive may hold, beside letters and digits.
constexpr const char* directive_word_marks = "._-+@/,";

std::vector<std::string> directive_placeholders();
Tree placeholder_values(const Request& request, const Site& site);

/// Whether the profile words this request's resources itself.
bool replaces_resources(const Site& site, const Layout& layout);

/// "#SBATCH " or "#PBS ".
const char* directive_prefix(const std::string& scheduler);

/// Whole lines, with their "#PBS" or "#SBATCH".
std::vector<std::string> directives_for(const ScriptSpec& spec, const Site& site);

}  // namespace convoy
