// Choosing the device and the layout that a job is planned for.
#pragma once

#include "convoy/fit/forecast.h"

namespace convoy {

/// Without a site, the answer for `auto` is this machine's.
bool takes_gpu(const ResourceSpec& asked, const std::optional<Site>& site);

/// Goes by the job, then by the site. With no site and no type, it asks this machine's card, if
/// any.
GpuTarget find_gpu_target(const ResourceSpec& asked, const std::optional<Site>& site);

/// Unless a `layout` is given, this chooses one from the job's [resources] and the site.
Target find_target(const TrainingJob& training, const std::optional<Site>& site,
                   std::optional<Layout> layout = {});

}  // namespace convoy
