// The flags of the commands that take a job file.
#pragma once

#include "arguments.h"
#include "convoy/session/job_source.h"

namespace convoy::cli {

/// `own`, then --set, --point, and a flag for each key of [resources].
std::vector<Option> job_flags(std::vector<Option> own);
Option run_dir_flag();
Option debug_sync_flag();

/// Reads the operand, job_flags() and --run-dir. Throws InputError.
JobOptions read_job_options(const Arguments& arguments);

}  // namespace convoy::cli
