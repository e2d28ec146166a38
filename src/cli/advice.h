#pragma once

#include "variant.h"

namespace convoy::cli {

/// For a job that does not fit even with the `leanest` footprint. Each change that it offers has
/// been planned.
Words advise(const Workload& workload, const Variant& given, const Footprint& leanest,
             int gpu_architecture);

}  // namespace convoy::cli
