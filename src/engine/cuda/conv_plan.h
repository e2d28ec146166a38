// Choosing how cuDNN computes a convolution.
#pragma once

#include <optional>

#include "convoy/device/command.h"
#include "descriptor.h"

namespace convoy::cuda {

/// What to plan for: a device through its handle, or else a description of one.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  const Descriptor* profile = nullptr;
  bool tf32 = false;
};

/// The first of cuDNN's ranked plans that is deterministic, keeps the precision and fits the grant.
/// Nothing is timed, and running out of memory is an error and no reason to move on, so the choice
/// depends on the shape, the card and the library alone.
class ConvPlan {
 public:
  /// Ignores the command's pointers. Its Error gives the shapes and the workspace needed.
  ConvPlan(const ConvCommand& command, const PlanTarget& target);

  const Descriptor& plan() const { return *plan_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }

  /// Binds the command's pointers, for cudnnBackendExecute.
  static Descriptor bind(const ConvCommand& command);

 private:
  struct Rejections;

  bool try_ranking(cudnnBackendHeurMode_t mode, int64_t grant, const PlanTarget& target,
                   Rejections& rejections);
  bool try_config(const Descriptor& config, int64_t grant, const PlanTarget& target,
                  Rejections& rejections);

  Descriptor x_;
  Descriptor w_;
  Descriptor y_;
  Descriptor window_;
  Descriptor operation_;
  Descriptor graph_;
  std::optional<Descriptor> ranking_;
  std::optional<Descriptor> config_;
  std::optional<Descriptor> plan_;
  int64_t workspace_bytes_ = 0;
  bool allows_tensor_cores_ = false;
};

/// "the forward pass of a float32 convolution with input 16x28x28x1, ...".
std::string describe(const ConvCommand& command);

}  // namespace convoy::cuda
