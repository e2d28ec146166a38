#pragma once

#include "arguments.h"

namespace convoy::cli {

Command bench_command();
Command cancel_command();
Command compare_command();
Command convert_command();
Command doctor_command();
Command export_command();
Command inspect_command();
Command job_begin_command();
Command job_end_command();
Command plan_command();
Command sample_command();
Command script_command();
Command site_command();
Command status_command();
Command submit_command();
Command train_command();

}  // namespace convoy::cli
