#pragma once

#include "arguments.h"

namespace convoy::cli {

Command bench_command();
Command convert_command();
Command doctor_command();
Command export_command();
Command inspect_command();
Command train_command();

}  // namespace convoy::cli
