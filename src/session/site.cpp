#include "convoy/session/site.h"

#include "convoy/cluster/site.h"
#include "convoy/io/output_names.h"

namespace convoy {

SiteResult site_profile(const SiteOptions& options) {
  if (options.name && !options.queue.empty()) {
    throw InputError(
        "--queue is for a draft from the scheduler; leave it or the profile's name out");
  }
  const std::string text =
      options.name ? shipped_profile(*options.name) : draft_profile(options.queue);
  SiteResult result{text, parse_toml(text, "the draft")};
  if (options.output.empty()) return result;
  require_new_file(options.output, options.force);
  write_file(options.output, text);
  return result;
}

}  // namespace convoy
