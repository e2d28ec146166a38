#include "convoy/session/templates.h"

#include "convoy/base/error.h"

namespace convoy {
namespace {

Tree shipped_templates() {
  return Tree::table({
#include "templates.inc"
  });
}

}  // namespace

std::vector<std::string> template_names() {
  return shipped_templates().keys();
}

std::string template_text(const std::string& name) {
  if (const Tree all = shipped_templates(); all.has(name)) return all.at(name).text();
  throw InputError("there is no template '{}'; {}", name, suggest(name, template_names()));
}

}  // namespace convoy
