#include "convoy/model/ensemble.h"

#include "convoy/base/error.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/probabilities.h"

namespace convoy {
namespace {

using OutputsByName = std::map<std::string, ValueId>;

/// Appends a copy of the member's variables and eval program, which shares the ensemble's feeds.
OutputsByName add_member(Graph& ensemble, const Graph& member, const std::string& prefix) {
  const auto first_variable = static_cast<VariableId>(ensemble.variables.size());
  for (const Variable& variable : member.variables) {
    ensemble.variables.emplace_back(variable).name.insert(0, prefix);
  }
  Program& program = ensemble.eval;
  ensure(member.eval.carries().empty(), "a predictor keeps no state");
  const ValueIds copies = transformed(member.eval.values(), [&](Value value) {
    if (value.source == Value::Source::feed) {
      const std::string& name = member.eval.feeds()[value.index].name;
      return program.reads(name) ? program.find_feed(name) : program.feed(name, value.type);
    }
    if (value.source == Value::Source::variable) value.index += first_variable;
    return program.add_value(std::move(value));
  });
  for (Node node : member.eval.nodes()) {
    for (ValueId& input : node.inputs) input = copies[input];
    for (ValueId& result : node.outputs) result = copies[result];
    program.append(std::move(node));
  }
  OutputsByName outputs;
  for (const Output& each : member.eval.outputs()) outputs[each.name] = copies[each.value];
  return outputs;
}

/// The mean of one output, which takes each member's in as it comes, so that the memory for
/// activations does not grow with the members.
class RunningMean {
 public:
  RunningMean(Program& program, PredictionKind kind, size_t members)
      : program_(program), kind_(kind), share_(1 / static_cast<float>(members)) {}

  void add(ValueId result) {
    const ValueIds terms = terms_of(result);
    means_.resize(terms.size(), no_value);
    for (size_t i = 0; i < terms.size(); ++i) {
      means_[i] = means_[i] == no_value
                      ? program_.apply(ops::scale(share_), {terms[i]})
                      : program_.apply(ops::weighted_sum(1, share_), {means_[i], terms[i]});
    }
  }

  /// Returns the mean in the form of a member's result.
  ValueId finish() {
    if (!has_softmax() && kind_ != PredictionKind::any_classes) return means_[0];
    const ValueIds logs = transformed(
        means_, [&](ValueId mean) { return program_.apply(ops::log_probabilities(), {mean}); });
    return has_softmax() ? logs[0] : program_.apply(ops::weighted_sum(1, -1), logs);
  }

 private:
  bool has_softmax() const {
    return kind_ == PredictionKind::one_class || kind_ == PredictionKind::mask;
  }

  /// A label has two terms, p and 1 - p, since the second cannot be had from a first near 1.
  ValueIds terms_of(ValueId result) {
    if (has_softmax()) return {program_.apply(ops::probabilities(), {result})};
    if (kind_ != PredictionKind::any_classes) return {result};
    const ValueId negated = program_.apply(ops::scale(-1), {result});
    return {program_.apply(ops::sigmoid(), {result}), program_.apply(ops::sigmoid(), {negated})};
  }

  Program& program_;
  PredictionKind kind_;
  float share_;
  ValueIds means_;
};

}  // namespace

std::string member_prefix(size_t member) {
  return fmt::format("model{}/", member);
}

Graph average_predictors(const std::vector<Graph>& members, PredictionKind kind) {
  Graph ensemble = members.at(0);
  ensemble.variables.clear();
  ensemble.eval = {};
  Program& program = ensemble.eval;
  std::map<std::string, RunningMean> means;
  means.try_emplace(output::prediction, program, kind, members.size());
  means.try_emplace(output::picture, program, PredictionKind::picture, members.size());
  OutputsByName last;
  for (size_t member = 0; member < members.size(); ++member) {
    last = add_member(ensemble, members[member], member_prefix(member));
    program.begin_layer("ensemble");
    for (auto& [name, mean] : means) {
      if (last.contains(name)) mean.add(last.at(name));
    }
  }
  // Any other output, such as a picture's reference, follows from the inputs alone.
  for (const auto& [name, value] : last) {
    program.output(name, means.contains(name) ? means.at(name).finish() : value);
  }
  return ensemble;
}

}  // namespace convoy
