#pragma once

namespace convoy::cli {

/// The whole program. Returns its exit status, having printed any error.
int run_program(int argc, char** argv);

}  // namespace convoy::cli
