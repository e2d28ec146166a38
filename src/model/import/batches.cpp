// The samples' axis is followed forward from the inputs. Where samples meet a tensor that came from
// no input, such as a class token, a mask or noise, that tensor must grow with the batch too.
// Either the node that spelled out its size becomes a source of samples, or it is stretched in
// place.
#include "batches.h"

#include "axis_labels.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

/// Where a tensor holds the samples. The axis's extent is some number * the batch * `inner`.
struct SampleAxis {
  size_t axis = 0;
  int64_t inner = 1;
};

struct Stretch {
  size_t step;
  std::string value;
  size_t axis;
};

std::optional<size_t> axis_with(const Labels& labels, int64_t label) {
  if (label == worked_axis || std::ranges::count(labels, label) != 1) return std::nullopt;
  return std::ranges::find(labels, label) - labels.begin();
}

bool repeats_tensor(const pt2::Node& node) {
  return is_among(node.op, {"expand", "broadcast_to", "repeat"});
}

/// Whether the node multiplies or divides by the batch's size or its inverse. That may be
/// `x / len(x)`, which a static graph cannot tell from a number that never changes.
bool scales_by(const pt2::Node& node, int64_t batch) {
  if (!is_among(plain_op(node), {"mul", "multiply", "div", "divide", "true_divide"})) return false;
  return std::ranges::any_of(node.inputs, [&](const pt2::NamedArgument& input) {
    const pt2::Argument& factor = input.value;
    const auto size = static_cast<double>(batch);
    if (factor.kind == pt2::Argument::Kind::integer) return factor.integer == batch;
    return factor.kind == pt2::Argument::Kind::real && is_among(factor.real, {size, 1 / size});
  });
}

void replace_value(pt2::Argument& argument, const std::string& old, const std::string& name) {
  if (argument.kind == pt2::Argument::Kind::value && argument.text == old) argument.text = name;
  for (pt2::Argument& item : argument.items) replace_value(item, old, name);
}

class SampleTracker {
 public:
  SampleTracker(FlatGraph& graph, const pt2::Program& program)
      : graph_(graph), batch_(program.batches.begin) {
    for (const pt2::Port& input : program.inputs) {
      const pt2::TensorMeta& meta = graph.tensors.at(input.value);
      if (is_among(true, meta.is_symbolic)) throw InputError("only its other axes are dynamic");
      if (!meta.shape.empty() && meta.shape[0] == batch_) sources_[input.value] = {};
      learnt_.insert(input.value);
    }
    for (const auto& [input, stored] : program.stored) {
      if (stored.role == pt2::StoredTensor::Role::parameter) learnt_.insert(input);
    }
    for (const Step& step : graph.steps) note_origin(step);
  }

  /// A pass that finds new sources is repeated, since they may reach earlier nodes.
  void follow_samples() {
    constexpr int most_passes = 12;
    for (int pass = 0; pass < most_passes; ++pass) {
      const size_t known = sources_.size();
      samples_ = sources_;
      stretches_.clear();
      obstacle_.clear();
      for (size_t i = 0; i < graph_.steps.size(); ++i) follow(i);
      if (sources_.size() == known) break;
      if (obstacle_.empty()) obstacle_ = "its sizes depend on each other too deeply";
    }
  }

  void mark_samples() {
    for (const auto& [value, place] : samples_) {
      pt2::TensorMeta& meta = graph_.tensors.at(value);
      meta.is_symbolic.resize(meta.shape.size());
      meta.is_symbolic.at(place.axis) = true;
    }
  }

  void resize(int64_t batch) {
    if (!obstacle_.empty()) throw InputError(obstacle_);
    for (const auto& [value, place] : samples_) {
      int64_t& extent = graph_.tensors.at(value).shape.at(place.axis);
      extent = checked_mul(extent / batch_, batch);
    }
    std::vector<Step> steps;
    auto stretch = stretches_.begin();
    for (size_t i = 0; i < graph_.steps.size(); ++i) {
      Step& step = graph_.steps[i];
      for (; stretch != stretches_.end() && stretch->step == i; ++stretch) {
        steps.push_back(stretching_step(*stretch, batch));
      }
      rewrite_sizes(step, batch);
      steps.push_back(std::move(step));
    }
    graph_.steps = std::move(steps);
  }

 private:
  const Shape& shape_of(const std::string& value) const {
    static const Shape none;
    return graph_.meta(value) != nullptr ? graph_.meta(value)->shape : none;
  }

  void note_origin(const Step& step) {
    const std::vector<std::string> read =
        is_sized_factory(step.node) ? std::vector<std::string>{} : values_read_by(step.node);
    const auto any_in = [&](const std::set<std::string>& values) {
      return std::ranges::any_of(read, [&](const std::string& x) { return values.contains(x); });
    };
    const bool is_noise = any_in(noise_) || contains(step.node.op, "dropout") ||
                          (step.row != nullptr && step.row->kind == Row::Kind::random);
    const bool is_learnt = is_noise || any_in(learnt_);
    for (const std::string& value : values_made_by(step.node)) {
      makers_[value] = &step.node;
      if (is_noise) noise_.insert(value);
      if (is_learnt) learnt_.insert(value);
    }
  }

  /// Stochastic depth divides its mask by the probability of keeping a sample.
  bool is_mask(const std::string& value) const {
    return makers_.contains(value) && plain_op(*makers_.at(value)) == "bernoulli";
  }

  void refuse(const pt2::Node& node, const char* cause) {
    if (obstacle_.empty()) obstacle_ = fmt::format("{} {}", describe(node), cause);
  }

  /// Where a reshape puts the samples. With a batch of 1, several axes may do. Any choice treats
  /// the samples alike, and a poor one only leads to a refusal further on.
  std::optional<SampleAxis> reshaped(const Shape& from, SampleAxis place, const Shape& to) const {
    if (element_count(from) != element_count(to) || element_count(to) == 0) return std::nullopt;
    int64_t before = from[place.axis] / batch_ / place.inner;
    for (size_t i = 0; i < place.axis; ++i) before *= from[i];
    std::optional<SampleAxis> best;
    int best_merit = -1;
    int64_t outer = 1;
    for (size_t i = 0; i < to.size(); outer *= to[i++]) {
      if (before % outer != 0 || outer * to[i] % (before * batch_) != 0) continue;
      const int merit =
          to[i] == batch_ ? 2 : static_cast<int>(outer == before && i + 1 < to.size());
      if (merit <= best_merit) continue;
      best = {i, outer * to[i] / (before * batch_)};
      best_merit = merit;
    }
    return best;
  }

  void follow_reshape(const pt2::Node& node, const std::string& result) {
    const auto found = samples_.find(first_value(node));
    if (found == samples_.end()) return;
    const Shape& from = shape_of(found->first);
    std::optional<SampleAxis> place = reshaped(from, found->second, shape_of(result));
    const pt2::Argument* added = find_argument(node, "dim");
    if (place && plain_op(node) == "unsqueeze" && added != nullptr &&
        shape_of(result).size() == from.size() + 1) {
      place = found->second;
      if (full(shape_of(result), 0).axis(added->integer) <= place->axis) ++place->axis;
    }
    if (!place) return refuse(node, "spreads the samples over several axes");
    samples_[result] = *place;
  }

  void follow(size_t index) {
    const pt2::Node& node = graph_.steps[index].node;
    const std::vector<std::string> results = values_made_by(node);
    if (scales_by(node, batch_) && !is_mask(first_value(node)))
      refuse(node, "scales by what may be the example's batch size");
    const auto has_samples = [&](const std::string& value) { return samples_.contains(value); };
    if (is_sized_factory(node) || std::ranges::none_of(values_read_by(node), has_samples)) return;
    if (only_reshapes(node) && results.size() == 1) return follow_reshape(node, results[0]);
    const std::optional<AxisLabels> labels = label_axes(graph_, node);
    if (!labels) return refuse(node, "may treat samples by their places");
    const auto first =
        std::ranges::find_if(labels->operands, has_samples, &std::pair<std::string, Labels>::first);
    if (first == labels->operands.end()) return;
    const SampleAxis place = samples_.at(first->first);
    const int64_t label = first->second.at(place.axis);
    const int64_t extent = shape_of(first->first)[place.axis];
    if (label == worked_axis) return refuse(node, "works across the samples");
    for (size_t i = 0; i < labels->operands.size(); ++i) {
      meet(index, *labels, i, {axis_with(labels->operands[i].second, label), place.inner, extent});
    }
    if (labels->averages) return;
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<size_t> axis = axis_with(labels->results[i], label);
      if (axis && *axis < shape_of(results[i]).size() && shape_of(results[i])[*axis] == extent) {
        samples_[results[i]] = {*axis, place.inner};
      } else if (i == 0 || !contains(node.op, "batch_norm")) {
        refuse(node, "works across the samples");
      }
    }
  }

  /// What an operand needs in order to suit the samples.
  struct Need {
    std::optional<size_t> axis;
    int64_t inner;
    int64_t extent;
  };

  void meet(size_t index, const AxisLabels& labels, size_t operand, const Need& need) {
    const Step& step = graph_.steps[index];
    const std::string& value = labels.operands[operand].first;
    if (const auto own = samples_.find(value); own != samples_.end()) {
      const bool agrees = need.axis == own->second.axis && own->second.inner == need.inner &&
                          shape_of(value)[own->second.axis] == need.extent;
      if (!agrees) refuse(step.node, "works across the samples");
      return;
    }
    if (!need.axis) return;
    const int64_t extent = shape_of(value).at(*need.axis);
    // In a batch of 1, each sample had noise of its own.
    const bool needs_own = noise_.contains(value) || (step.writes && operand == 0);
    if (extent == 1 && labels.broadcasts && (need.extent > 1 || !needs_own)) return;
    if (extent != need.extent) return refuse(step.node, "works across the samples");
    if (!needs_own && (extent == 1 || !learnt_.contains(value))) {
      return stretches_.push_back({index, value, *need.axis});
    }
    find_sources(value, {*need.axis, need.inner});
    refuse(step.node, "joins the samples with a tensor of a fixed size");
  }

  /// Goes back from a value to the nodes that spelled out its extent on that axis.
  void find_sources(const std::string& last, SampleAxis last_place) {
    std::set<std::string> seen;
    for (std::vector open{std::pair(last, last_place)}; !open.empty();) {
      const auto [value, place] = open.back();
      open.pop_back();
      if (!makers_.contains(value) || samples_.contains(value) || !seen.insert(value).second)
        continue;
      const pt2::Node& node = *makers_.at(value);
      if (only_reshapes(node)) {
        const auto before = reshaped(shape_of(value), place, shape_of(first_value(node)));
        if (before) open.emplace_back(first_value(node), *before);
        continue;
      }
      const auto operands = operands_along(node, value, place);
      if (is_sized_factory(node) || (repeats_tensor(node) && is_repeated(node, value, place))) {
        sources_[value] = place;
      } else {
        append(open, operands);
      }
    }
  }

  /// Whether the node repeats a single position along that axis of its result.
  bool is_repeated(const pt2::Node& node, const std::string& result, SampleAxis place) const {
    const Shape& from = shape_of(first_value(node));
    const size_t from_end = shape_of(result).size() - place.axis;
    const bool is_noise_of_one = noise_.contains(result) && shape_of(result)[place.axis] == 1;
    return from_end > from.size() || (from[from.size() - from_end] == 1 && !is_noise_of_one);
  }

  /// The operands that give a result that axis: those that are no constants, or else the first.
  std::vector<std::pair<std::string, SampleAxis>> operands_along(const pt2::Node& node,
                                                                 const std::string& result,
                                                                 SampleAxis place) const {
    const std::optional<AxisLabels> labels = label_axes(graph_, node);
    if (!labels) return {};
    const std::vector<std::string> results = values_made_by(node);
    const Labels& own = labels->results.at(std::ranges::find(results, result) - results.begin());
    std::vector<std::pair<std::string, SampleAxis>> found;
    for (const auto& [value, axes] : labels->operands) {
      const auto axis = place.axis < own.size() ? axis_with(axes, own[place.axis]) : std::nullopt;
      if (!axis || *axis >= shape_of(value).size()) continue;
      if (shape_of(value)[*axis] != shape_of(result)[place.axis]) continue;
      found.emplace_back(value, SampleAxis{*axis, place.inner});
    }
    auto learnt = filtered(found, [&](const auto& entry) { return learnt_.contains(entry.first); });
    found.resize(std::min<size_t>(found.size(), 1));
    return learnt.empty() ? found : learnt;
  }

  /// Returns the step, and makes the node that needs it read its result.
  Step stretching_step(const Stretch& stretch, int64_t batch) {
    pt2::Node& reader = graph_.steps[stretch.step].node;
    const std::string name = fmt::format("{}/stretched for {}", stretch.value, stretch.step);
    for (pt2::NamedArgument& input : reader.inputs) replace_value(input.value, stretch.value, name);
    const int64_t size = checked_mul(shape_of(stretch.value)[stretch.axis] / batch_, batch);
    Step step{{.outputs = {value_argument(name)},
               .module = reader.module,
               .module_class = reader.module_class,
               .source = reader.source}};
    replace_op(step, stretch_op,
               {{"self", value_argument(stretch.value)},
                {"dim", integer_argument(static_cast<int64_t>(stretch.axis))},
                {"size", integer_argument(size)}});
    return step;
  }

  void rewrite_sizes(Step& step, int64_t batch) const {
    pt2::Node& node = step.node;
    const std::vector<std::string> results = values_made_by(node);
    if (results.size() != 1 || !samples_.contains(results[0])) return;
    const Shape& shape = shape_of(results[0]);
    if (only_reshapes(node)) {
      const bool is_view = step.is_view;
      replace_op(step, reshape_op,
                 {{"self", value_argument(first_value(node))}, {"size", integers_argument(shape)}});
      step.is_view = is_view;
      return;
    }
    if (!is_sized_factory(node) && !repeats_tensor(node)) return;
    const size_t axis = samples_.at(results[0]).axis;
    for (pt2::NamedArgument& input : node.inputs) {
      if (input.name == "size") input.value = integers_argument(shape);
      if (input.name != "repeats" || !sources_.contains(results[0])) continue;
      if (axis >= input.value.items.size()) continue;
      int64_t& repeats = input.value.items[axis].integer;
      repeats = checked_mul(repeats / batch_, batch);
    }
  }

  FlatGraph& graph_;
  int64_t batch_;  ///< That of the export.
  std::map<std::string, const pt2::Node*> makers_;
  std::set<std::string> noise_;   ///< The values that depend on random draws.
  std::set<std::string> learnt_;  ///< Those, and the values that depend on inputs or parameters.
  std::map<std::string, SampleAxis> sources_;
  std::map<std::string, SampleAxis> samples_;
  std::vector<Stretch> stretches_;
  std::string obstacle_;
};

}  // namespace

void change_batch(FlatGraph& graph, const pt2::Program& program, int64_t batch) {
  if (program.batches.begin < 1) throw InputError("its example has no samples");
  SampleTracker tracker(graph, program);
  tracker.follow_samples();
  tracker.resize(batch);
}

void mark_sample_axes(FlatGraph& graph, const pt2::Program& program) {
  SampleTracker tracker(graph, program);
  tracker.follow_samples();
  tracker.mark_samples();
}

}  // namespace convoy::aten
