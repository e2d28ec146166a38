// The NCCL transport. It lives in a plug-in, and this header needs nothing of NCCL.
#pragma once

#include "convoy/base/plugin.h"
#include "convoy/device/transport.h"

namespace convoy {

class NcclPlugin {
 public:
  virtual ~NcclPlugin() = default;
  virtual LibraryVersion version() const = 0;

  /// All ranks call this together, each with a CUDA engine on a GPU of its own. The engine and the
  /// ranks must outlive the result.
  virtual std::unique_ptr<Transport> connect(Engine& engine, Communicator& ranks,
                                             double timeout_seconds) const = 0;
};

inline const NcclPlugin& load_nccl() {
  return *reinterpret_cast<const NcclPlugin* (*)()>(load_plugin("nccl", "CUDA, cuDNN and NCCL"))();
}

}  // namespace convoy
