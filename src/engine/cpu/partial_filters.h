#pragma once

#include "stage.h"
#include "toolkit.h"

namespace convoy::cpu {

/// Where the parts of a weight gradient go. Several lie in the workspace, in fp32, and are then
/// added in order. A single one is the result itself.
class PartialFilters {
 public:
  /// There may be up to cpu_gradient_parts(). The toolkit must have `products`.
  PartialFilters(const ConvCommand& command, int64_t parts, const Toolkit& toolkit)
      : result_(command.w),
        result_type_(command.shape.type),
        round_(toolkit.for_type(result_type_).round),
        floats_(element_count(command.shape.w())),
        parts_(parts),
        workspace_(command.workspace) {}

  int64_t parts() const { return parts_; }
  DType type() const { return parts_ == 1 ? result_type_ : DType::f32; }
  void* part(int64_t index) const {
    return parts_ == 1 ? result_ : advanced(workspace_, index * floats_, DType::f32);
  }

  void add_summing_stage(Stages& stages) const {
    if (parts_ == 1) return;
    stages.push_back({ceil_div(floats_, floats_per_piece),
                      [*this](int64_t piece, int /*thread*/) { sum(piece * floats_per_piece); }});
  }

 private:
  static constexpr int64_t floats_per_piece = 4096;

  void sum(int64_t first) const {
    const int64_t count = std::min(floats_per_piece, floats_ - first);
    float* total = static_cast<float*>(part(0)) + first;
    for (int64_t index = 1; index < parts_; ++index) {
      const float* more = total + index * floats_;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) total[i] += more[i];
    }
    round_(total, 0, {advanced(result_, first, result_type_), 0, 1, count});
  }

  void* result_;
  DType result_type_;
  decltype(StorageKernels::round) round_;
  int64_t floats_;
  int64_t parts_;
  std::byte* workspace_;
};

}  // namespace convoy::cpu
