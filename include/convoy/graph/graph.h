// Everything that a job computes: variables, the programs that read them, and how they are updated.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "convoy/graph/lowering.h"
#include "convoy/graph/scoring.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy {

/// A run of variables' elements, with the matching runs of everything else that an update uses.
struct UpdateBuffers {
  int64_t count = 0;
  float* values = nullptr;
  const float* totals = nullptr;  ///< The contributions, summed over the whole batch.
  std::vector<float*> state;      ///< One array for each of the rule's state_names().
  /// Null for variables that are not weights, which are updated even in a step that fp16 skips.
  const kernels::UpdateScalars* scalars = nullptr;
  float lr_scale = 1;
};

/// How a variable is updated in each step. It works element by element, so ranks can share it out.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// Names the arrays, each of the variable's shape and zero at first, kept between steps.
  virtual std::vector<std::string> state_names() const = 0;

  /// The rule's name and constants. Rules with equal keys do the same, and can share a command.
  using Key = std::pair<std::string_view, std::vector<double>>;
  virtual Key key() const = 0;

  virtual Command lower(const UpdateBuffers& buffers) const = 0;
};

using UpdateRulePtr = std::shared_ptr<const UpdateRule>;

constexpr VariableId no_variable = -1;

/// Where a variable's values lie while programs run.
struct Residence {
  enum class Kind {
    device,  ///< In the arena of the engine that runs the programs.
    host,    ///< In RAM beside a GPU. place_on_host() moves variables there.
    file     ///< In a mapped file, for inference on the CPU. map_weights() leaves variables there.
  };

  Kind kind = Kind::device;
  /// What the job asks for, if it does. Only place_on_host() acts on it, and only for a GPU.
  std::optional<Kind> requested;
  const std::byte* address = nullptr;  ///< The start of the values, if they lie in a file.
};

/// A tensor that persists between steps.
struct Variable {
  enum class Role {
    parameter,  ///< A weight that is trained by its gradient.
    statistic,  ///< A weight that follows the data, like a running mean.
    average,    ///< A weight that is the moving average of `source`.
    state,      ///< Saved in checkpoints, but no weight: a recurrent layer's last state, say.
    constant,   ///< Initialised at every start, and not saved.
    metric      ///< The last step's loss, say. It is not saved.
  };

  /// How the order of the elements in memory relates to PyTorch's, which files and initialisers
  /// use.
  enum class Layout {
    plain,  ///< The two orders are the same.
    filter  ///< Memory holds [out, kernel..., in], and PyTorch has [out, in, kernel...].
  };

  std::string name;
  Shape shape;  ///< The shape in memory.
  Role role = Role::parameter;
  /// Fills in the starting values, in PyTorch's order. Without it they are zeros.
  std::function<void(std::span<float>)> initialise;
  UpdateRulePtr rule;  ///< Null if the variable never changes.
  Layout layout = Layout::plain;
  DType dtype = DType::f32;  ///< Updates work on fp32, so only what never changes has another.
  Residence residence;
  VariableId source = no_variable;
  float lr_scale = 1;
  bool skips_init = false;  ///< It has its own starting value even in a job with train.init.
  /// Its average stands for it in evaluation, and has its name among a checkpoint's weights.
  bool yields_to_average = false;

  int64_t bytes() const { return byte_count(shape, dtype); }
  /// The number of positions in a filter's kernel, and 1 for any other layout. Memory holds
  /// [out, tap, in] and PyTorch [out, in, tap], so the orders differ only if this is above 1.
  int64_t taps() const;
  bool is_on_host() const { return residence.kind == Residence::Kind::host; }
  bool is_mapped() const { return residence.kind == Residence::Kind::file; }

  bool is_parameter() const { return role == Role::parameter; }
  bool is_weight() const {
    return is_parameter() || role == Role::statistic || role == Role::average;
  }
  /// Whether it is a frozen parameter of two or more axes: a matrix, a filter or a table.
  bool is_frozen_matrix() const { return is_parameter() && !rule && shape.size() > 1; }
  bool is_saved() const { return is_weight() || role == Role::state; }
  /// The names of the arrays that its update rule keeps, such as Adam's two moments.
  std::vector<std::string> state_names() const;
};

/// The variable's shape in PyTorch's order, as files hold it.
Shape stored_shape(const Variable& variable);

/// The settings of dynamic loss scaling, without which small gradients would vanish in fp16.
struct LossScaling {
  VariableId variable = no_variable;  ///< It holds a kernels::LossScale.
  float one_minus_beta1 = 1;
  float one_minus_beta2 = 1;
};

/// One part of a step: its program runs on every micro-batch, and then the variables that it
/// contributes to are updated. A parameter belongs to one phase.
struct Phase {
  std::string name;                           ///< Empty for the phase that trains the main network.
  Program program;                            ///< The forward and the backward pass.
  int64_t every = 1;                          ///< It runs in one of so many steps.
  std::vector<Metric> metrics;                ///< Each is summed in the variable of its name.
  std::map<VariableId, UpdateRulePtr> rules;  ///< In this phase these replace variables' own rules.
  std::vector<VariableId> averages;           ///< Moving averages that are updated after the phase.
  std::function<kernels::UpdateScalars(int64_t step)> scalars_at;
  VariableId divisor = no_variable;  ///< A metric by whose total the gradients are divided.
  float max_gradient_norm = 0;       ///< Gradients are clipped to this norm, unless it is 0.
  LossScaling loss_scaling;

  bool scales_loss() const { return loss_scaling.variable != no_variable; }
  bool needs_norm() const { return max_gradient_norm > 0 || scales_loss(); }
  /// The variables that it contributes to, each once.
  std::vector<VariableId> moved() const;
  bool runs_at(int64_t step) const { return (step + 1) % every == 0; }
};

/// A layer as the job file has it. Its nodes carry its name, unless they were fused into a node of
/// an earlier layer.
struct LayerInfo {
  std::string name;
  std::string type;
  TensorType output;  ///< The output's type for one micro-batch.
  int64_t parameters = 0;
  int64_t activation_bytes = 0;  ///< The size of the output as it is stored, or of one tile of it.
};

/// The eval program again, for a dataset's last micro-batch where that has another size.
struct EvalEnd {
  int64_t samples = 0;
  Program program;
};

struct Graph {
  std::vector<LayerInfo> layers;
  std::vector<Variable> variables;
  int64_t slots = 1;        ///< The number of micro-batches in a batch.
  int64_t micro_batch = 1;  ///< The number of samples in a micro-batch.

  std::vector<Phase> phases;  ///< A step runs these in order. None in a graph that only infers.
  Program eval;
  std::vector<Metric> eval_metrics;  ///< Each is summed from the output of `eval` with its name.
  /// Whether `eval` passes over padding. If not, the last rows of a dataset go to one of
  /// `eval_ends`, or are left out.
  bool takes_padding = true;
  std::vector<EvalEnd> eval_ends;
  Program sample;   ///< Its outputs are pictures to show side by side, or the next token's scores.
  Program prefill;  ///< It fills the caches that `sample` reads, from many tokens at a time.
  Scoring scoring;
  std::string inputs;  ///< JSON that says what data it takes, for checkpoints to carry.
  /// The names in the state_dicts of its PyTorch modules. Not all are variables: a tied weight has
  /// several names, and a buffer may never change. A file of weights may hold any of them.
  std::set<std::string> module_tensors;
  /// The most values of constants that a pass through a module has held on the host at once.
  int64_t folded_values = 0;

  /// Returns the phases' programs, and then `eval`, `sample`, `prefill` and the `eval_ends`.
  std::vector<const Program*> programs() const;
  std::vector<Program*> programs();
  /// The one that leaves whole micro-batches of a dataset with so many rows, or null.
  const EvalEnd* find_eval_end(int64_t rows) const;
  /// Returns no_variable if no variable has that name.
  VariableId find_variable(std::string_view name) const;
  int64_t parameter_count() const;
};

}  // namespace convoy
