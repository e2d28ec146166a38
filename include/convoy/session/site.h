// Drafting a site profile from the scheduler at hand, or copying a shipped one.
#pragma once

#include <optional>

#include "convoy/base/files.h"

namespace convoy {

struct SiteOptions {
  std::optional<std::string> name;  ///< The name of a shipped profile; without it, one is drafted.
  std::string queue;   ///< The queue that a draft describes, if not the scheduler's default.
  Path output;         ///< If it is empty, nothing is written.
  bool force = false;  ///< An existing output may be replaced.
};

struct SiteResult {
  std::string text;
  Tree profile;  ///< The text, parsed.
};

SiteResult site_profile(const SiteOptions& options);

}  // namespace convoy
