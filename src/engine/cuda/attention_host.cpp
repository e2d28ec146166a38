// Attention's kernels, for the simulated device and the tests.
#include "attention_kernels.h"

namespace convoy::cuda {
namespace {

template <class Kernel>
struct AttentionOnHost {
  static void run(void** arguments, unsigned blocks, unsigned /*threads_per_block*/) {
    const auto& operands = *static_cast<const AttentionOperands*>(arguments[0]);
    for (int index = 0; index < static_cast<int>(blocks); ++index) {
      ThreadBlock block(index, Kernel::Tiles::shared_bytes);
      Kernel(block, operands).run();
    }
  }

  static AttentionBody get() { return run; }
};

}  // namespace

AttentionBody attention_host_body(const AttentionLaunch& launch) {
  return AttentionInstances<AttentionOnHost>::find(launch);
}

}  // namespace convoy::cuda
