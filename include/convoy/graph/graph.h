// Everything that a job computes: variables, the programs that read them, and how they move.
#pragma once

#include <functional>
#include <span>

#include "convoy/graph/lowering.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy {

/// A run of one variable's elements, with the matching runs of everything else that an update uses.
struct UpdateBuffers {
  int64_t count = 0;
  float* values = nullptr;
  const float* totals = nullptr;  ///< The contributions, summed over the whole batch.
  std::vector<float*> state;      ///< One per state name.
  const kernels::UpdateScalars* scalars = nullptr;
};

/// How a variable moves once a step. It works element by element, so ranks can share it out.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// Names the arrays, each of the variable's shape and zero at first, kept between steps.
  virtual std::vector<std::string> state_names() const = 0;

  virtual Command lower(const UpdateBuffers& buffers) const = 0;
};

/// A float tensor that persists between steps.
struct Variable {
  enum class Role {
    parameter,  ///< Trained by its gradient.
    statistic,  ///< Follows the data, like a running mean. Saved with the parameters.
    metric      ///< The last step's loss, say. Not saved.
  };

  std::string name;
  Shape shape;  ///< A filter is [out, kernel..., in]; files hold it in PyTorch's order.
  Role role = Role::parameter;
  std::function<void(std::span<float>)> initialise;  ///< Empty: zeros.
  std::shared_ptr<const UpdateRule> rule;

  bool is_saved() const { return role != Role::metric; }
};

/// A layer as the job file has it. Its nodes carry its name, except those fused with an earlier
/// one.
struct LayerInfo {
  std::string name;
  std::string type;
  TensorType output;  ///< For one micro-batch.
  int64_t parameters = 0;
};

struct Graph {
  std::vector<LayerInfo> layers;
  std::vector<Variable> variables;
  int64_t slots = 1;  ///< Micro-batches in a batch.
  int64_t micro_batch = 1;

  Program train;  ///< Forward and backward.
  Program eval;   ///< Forward only; it contributes just to metrics.

  std::function<kernels::UpdateScalars(int64_t step)> scalars_at;
  float max_gradient_norm = 0;  ///< 0: no clipping.

  int64_t parameter_count() const;
};

}  // namespace convoy
