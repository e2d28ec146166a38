// What layers and tasks are built with.
#pragma once

#include <map>

#include "convoy/base/field.h"
#include "convoy/graph/graph.h"
#include "convoy/job/job.h"

namespace convoy {

enum class Mode { train, eval };

using Initialiser = std::function<void(std::span<float>)>;

/// What a layer's keys say of its variables.
struct LayerTreatment {
  std::optional<Residence::Kind> placement;
  bool is_frozen = false;
  bool skips_init = false;
  float lr_scale = 1;
};

/// What one pass through a network does with the network's variables.
struct NetworkUse {
  std::string prefix;       ///< Its layers' names start with this.
  UpdateRulePtr optimizer;  ///< The update rule of its parameters.
  /// Changes each variable as it is first declared: into a constant, say. May be empty.
  std::function<void(Variable&)> adapt;
  std::string pass;  ///< Tells apart the random draws of several passes in one step.
  bool moves_statistics = true;
  bool is_listed = true;  ///< Whether its layers go into the graph's list.
  LayerTreatment layer;   ///< The treatment of the layer that is being built.
};

/// What a program that continues a text works on.
struct Decoding {
  int64_t tokens = 1;           ///< In each run.
  int64_t capacity = 1;         ///< The positions in each cache.
  int64_t training_length = 1;  ///< The sequences' length in training.
};

/// Builds one of a graph's programs. They share the variables, which go by name.
class Builder {
 public:
  Builder(Graph& graph, Mode mode, uint64_t seed);

  Program& program() { return phase_.program; }
  /// Beside its program and its metrics, the phase matters only in training.
  Phase& phase() { return phase_; }
  bool is_training() const { return mode_ == Mode::train; }
  int64_t slots() const { return graph_.slots; }
  int64_t micro_batch() const { return graph_.micro_batch; }

  ValueId apply(OpPtr op, const ValueIds& inputs) { return program().apply(std::move(op), inputs); }
  TensorType type(ValueId value) const { return phase_.program.type(value); }

  /// How the layers that are added from here on treat their variables.
  NetworkUse use;
  /// Tells apart the random draws of several augmented views of the same images.
  std::string view;
  /// Recurrent state starts from zero at every step if this is 0, and else at every so many.
  int64_t state_period = 0;
  /// The time steps of all recurrent layers so far, which are limited.
  int64_t unrolled_steps = 0;
  /// If set, sequences continue those of the program's earlier runs; see graph/decoding.h.
  std::optional<Decoding> decoding;

  /// Adds the variable unless one has its name.
  VariableId declare(Variable variable);
  const Variable& variable(VariableId id) const { return graph_.variables.at(id); }
  /// Returns no_variable if none has that name.
  VariableId find_variable(std::string_view name) const { return graph_.find_variable(name); }
  /// Notes that a module's state_dict has that name, whether or not a variable does.
  void note_tensor(const std::string& name) { graph_.module_tensors.insert(name); }
  /// See Graph::folded_values.
  void note_folded(int64_t count) { graph_.folded_values = std::max(graph_.folded_values, count); }
  /// Reading a variable or a feed twice gives the same value.
  ValueId read(VariableId variable);
  /// Feeds a field of the dataset, as a tensor [sample, field.shape...].
  ValueId feed(const Field& field);
  ValueId slot_info();
  ValueId labels();

  /// Notes that `value` is raw data, in which a few values may be far larger than the rest.
  void mark_unbounded(ValueId value);
  /// False if such data reaches `value` along a path with no norm or saturating function on it.
  bool is_bounded(ValueId value);

  /// Declares a parameter and reads it.
  ValueId parameter(const std::string& name, const Shape& shape, Initialiser initialise,
                    Variable::Layout layout = Variable::Layout::plain);

  /// Declares a parameter, and reads it in tiles of so many rows. The last may have fewer.
  ValueIds tiled_parameter(const std::string& name, const Shape& shape, Initialiser initialise,
                           int64_t tile);
  /// Reads a parameter that has been declared in such tiles. An embedding may read it whole too.
  ValueIds read_tiles(const std::string& name, int64_t tile);

  /// Declares a running statistic, which each pass moves to keep * itself + take * the sum over
  /// micro-batches of what it observes.
  VariableId statistic(const std::string& name, const Shape& shape, float start, double keep,
                       double take);
  void observe(VariableId statistic, ValueId value);
  /// Returns no_value if no pass has observed anything for it.
  ValueId last_observed(VariableId statistic) const;

  /// Removes the nodes from number `first` on that lead neither to `needed` nor to an observation.
  void drop_unused(size_t first, const ValueIds& needed);

  /// Gives `run` the recurrent state [sample, columns] to start from, and keeps the one it returns.
  void with_state(const std::string& name, int64_t columns,
                  const std::function<ValueId(ValueId)>& run);

  /// Reports `sum`, of shape [1] and summed over the micro-batch, as a metric. Returns `sum`.
  ValueId metric(const Metric& metric, ValueId sum);

  /// Records a layer, which owns the parameters read since the one before.
  void end_layer(const std::string& name, const std::string& type, ValueId output);

  /// Rewrites a training program for mixed precision. Call it last.
  void mix_precision(DType half_type);

  /// The key for the random draws of `purpose`. Since it goes by name, adding a layer leaves other
  /// named layers' weights and masks as they were.
  uint64_t random_key(const std::string& purpose) const;

  /// Appends the backward pass from `result`, whose gradient is `seed`, to the parameters whose
  /// names start with `prefix`, unless they are frozen. Contributes their gradients, and what has
  /// been observed. A parameter that no gradient reaches contributes zeros, and gets an lr_scale of
  /// 0, so that weight decay leaves it alone too, as in PyTorch. If none is reached, none
  /// contributes.
  void add_gradients(ValueId result, ValueId seed, const std::string& prefix = "");

 private:
  struct Statistic {
    double keep;
    double take;
    ValueIds observed;
  };

  VariableId declare_parameter(const std::string& name, const Shape& shape, Initialiser initialise,
                               Variable::Layout layout = Variable::Layout::plain);
  void contribute_statistics();
  /// `gradients` has those of the values that read the parameter.
  void contribute_tiles(VariableId parameter, const std::map<ValueId, ValueId>& gradients);

  Graph& graph_;
  Mode mode_;
  uint64_t seed_;
  Phase phase_;
  std::map<std::string, VariableId> variables_;
  std::map<VariableId, ValueId> reads_;
  std::map<VariableId, ValueIds> tiles_;
  std::map<VariableId, Statistic> statistics_;
  std::map<size_t, ValueId> layer_outputs_;  // by their place in the graph's list
  std::vector<bool> is_bounded_;             // by value, as far as it has been asked for
  int64_t parameters_outside_layers_ = 0;
};

/// Uniform in [-bound, bound).
Initialiser uniform(float bound, uint64_t key);
/// Normal, with a mean of 0.
Initialiser normal(uint64_t key, float deviation = 1);
Initialiser constant(float value);

}  // namespace convoy
