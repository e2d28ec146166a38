// libFuzzer's entry points, for `tools/sanitize fuzz`. CONVOY_FUZZ_TARGET names the target, whose
// seeds go to the folder that the last argument names. Without it, the targets are listed.
#include <cstdio>
#include <cstdlib>

#include "convoy/base/subprocess.h"
#include "convoy/base/text.h"
#include "fuzz/target.h"

namespace {
const convoy::fuzz::Target* chosen_target = nullptr;
}

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  using namespace convoy;
  const std::string name = environment("CONVOY_FUZZ_TARGET");
  if (name.empty()) {
    for (const fuzz::Target& target : fuzz::all_targets()) std::puts(target.name.c_str());
    std::exit(0);
  }
  chosen_target = &fuzz::target_named(name);
  const Path corpus = (*arguments)[*count - 1];
  int number = 0;
  for (const std::string& seed : chosen_target->seeds) {
    chosen_target->refusal_of(seed);  // A plug-in counts towards coverage only if it is loaded now.
    if (std::filesystem::is_directory(corpus))
      write_file(corpus / fmt::format("seed-{}", ++number), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* input, size_t size) {
  chosen_target->refusal_of({input, size});
  return 0;
}
