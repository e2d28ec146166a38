#include "convoy/session/templates.h"

#include "convoy/base/error.h"

namespace convoy {
namespace {

const std::vector<std::pair<std::string, const char*>>& shipped_templates() {
  static const std::vector<std::pair<std::string, const char*>> templates{
#include "templates.inc"
  };
  return templates;
}

}  // namespace

std::vector<std::string> template_names() {
  return keys_of(shipped_templates());
}

std::string template_text(const std::string& name) {
  for (const auto& [own, text] : shipped_templates()) {
    if (own == name) return text;
  }
  throw InputError("there is no template '{}'; {}", name, suggest(name, template_names()));
}

}  // namespace convoy
