#include "convoy/cli/run.h"

int main(int argc, char** argv) {
  return convoy::cli::run_program(argc, argv);
}
