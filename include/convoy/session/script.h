// Writing a batch script that plain qsub or sbatch takes.
#pragma once

#include "convoy/base/record.h"
#include "convoy/cluster/request.h"
#include "convoy/session/job_source.h"

namespace convoy {

struct ScriptOptions {
  JobOptions job;
  Path output;  ///< Unless it is empty, the script is also written there.
};

struct ScriptResult {
  Path run;  ///< The folder of the run or of the sweep.
  Request request;
  std::string script;
  std::optional<Path> file;
  std::string submit_program;  ///< The site's qsub or sbatch.
  CONVOY_FIELDS(run, request, script, file)
};

/// Checks the job as submit() does, and leaves a snapshot of it in the run's folder.
ScriptResult job_script(const ScriptOptions& options);

}  // namespace convoy
