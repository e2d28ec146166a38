// The CUDA engine. It lives in a plug-in, and this header needs nothing of CUDA.
#pragma once

#include "convoy/base/plugin.h"
#include "convoy/device/conv_choice.h"
#include "convoy/device/custom_kernels.h"
#include "convoy/device/engine.h"
#include "convoy/device/gpu_environment.h"

namespace convoy {

struct GpuInfo {
  int index = 0;  ///< Among the devices that this process sees.
  std::string name;
  std::string uuid;
  int architecture = 0;  ///< 90 for sm_90.
  int64_t total_bytes = 0;
  int multiprocessors = 0;  ///< The libraries cut their sums by it.
  int visible = 1;          ///< How many devices this process sees.
  std::string pci_address;  ///< "0000:3b:00.0".
};

struct CudaOptions {
  bool tf32 = false;
  bool debug_sync = false;       ///< Waits after each command, so that a fault names its layer.
  double timeout_seconds = 600;  ///< For any one wait.
  bool graphs = true;            ///< Replays rehearsed sequences as CUDA graphs.
  void (*warn)(const std::string&) = nullptr;  ///< A plug-in cannot reach the program's log.
  const CustomKernels* custom = &custom_kernels();
};

class CudaEngine : public Engine {
 public:
  virtual int64_t free_bytes() const = 0;

  /// The algorithm that prepare() gives this command.
  virtual ConvChoice choice_for(const ConvCommand& command) = 0;

  /// Whether it runs the attention commands that has_fused_gpu_kernel(). That takes a card of sm_80
  /// or later, and a build with code for one.
  virtual bool fuses_attention() const = 0;

  /// cuDNN's description of the device, with which it can plan elsewhere. Empty before cuDNN 9.8.
  virtual std::string device_profile() const = 0;
};

/// Each failure throws an Error that says which it is and what to do.
class CudaPlugin {
 public:
  virtual ~CudaPlugin() = default;

  /// "driver", "cuda", "cublas" and "cudnn". It works without a GPU.
  virtual std::vector<LibraryVersion> versions() const = 0;

  /// Checks the driver and the libraries, and picks the device for the `local_rank`th rank of this
  /// node. Where ranks outnumber devices they wrap around, so compare the ranks' UUIDs.
  virtual GpuInfo find_gpu(int local_rank) const = 0;

  virtual std::unique_ptr<CudaEngine> make_engine(const GpuInfo& gpu,
                                                  const CudaOptions& options) const = 0;

  /// As CudaEngine::choice_for(), for a typical card of the architecture. It works without a GPU.
  virtual ConvChoice choice_on(int architecture, bool tf32, const ConvCommand& command) const = 0;
};

inline const CudaPlugin& load_cuda() {
  unset_gpu_overrides();
  return *reinterpret_cast<const CudaPlugin* (*)()>(load_plugin("cuda", "CUDA, cuDNN and NCCL"))();
}

}  // namespace convoy
