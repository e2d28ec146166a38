#include "convoy/device/gpu_environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "convoy/base/log.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

/// Logs and caches change no result, and environment modules name their folders with the same
/// prefixes.
bool may_steer_libraries(std::string_view name) {
  constexpr std::array prefixes{"CUDNN_", "CUBLAS_", "CUBLASLT_", "CUDA_FORCE_PTX_JIT"};
  constexpr std::array harmless{"_LOG",  "_NVTX", "_CACHE", "_VERSION", "_ROOT",  "_HOME",
                                "_BASE", "_PATH", "_DIR",   "_INC",     "_LIBRAR"};
  return std::ranges::any_of(prefixes, [&](const char* part) { return name.starts_with(part); }) &&
         std::ranges::none_of(harmless, [&](const char* part) { return contains(name, part); }) &&
         !name.ends_with("_LIB");
}

}  // namespace

void unset_gpu_overrides() {
  for (const char* name :
       {"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION", "CUBLAS_EMULATION_STRATEGY",
        "CUBLAS_WORKSPACE_CONFIG", "CUBLASLT_HEURISTICS_LUT_FILE"}) {
    if (const std::string value = environment(name); !value.empty()) {
      log_info("ignoring {}={}, since only the job file may set the precision and the algorithms",
               name, value);
    }
    unsetenv(name);
  }
}

std::map<std::string, std::string> gpu_library_variables() {
  std::map<std::string, std::string> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    if (may_steer_libraries(name)) found[name] = environment(name.c_str());
  }
  return found;
}

}  // namespace convoy
