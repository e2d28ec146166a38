// The job files under jobs/, which the program carries.
#pragma once

#include <string>
#include <vector>

namespace convoy {

std::vector<std::string> template_names();

/// Throws InputError.
std::string template_text(const std::string& name);

}  // namespace convoy
