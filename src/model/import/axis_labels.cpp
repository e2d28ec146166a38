#include "axis_labels.h"

#include "tensor_parts.h"

namespace convoy::aten {
namespace {

/// Gives the labels of one node. An operand that no rule names has only worked axes.
class Labeller {
 public:
  Labeller(const FlatGraph& graph, const pt2::Node& node) : graph_(graph), node_(node) {
    for (const std::string& value : values_read_by(node)) {
      if (graph.meta(value) != nullptr) all.operands.emplace_back(value, worked(rank_of(value)));
    }
    for (const std::string& value : values_made_by(node)) {
      all.results.push_back(worked(rank_of(value)));
    }
    if (all.operands.empty() || all.results.empty()) throw InputError("it has no tensors");
  }

  AxisLabels all;

  void pointwise() {
    all.broadcasts = true;
    for (auto& [value, labels] : all.operands) labels = from_the_end(labels.size());
    for (Labels& labels : all.results) labels = from_the_end(labels.size());
  }

  /// Only the first argument's elements, or its shape, matter.
  void like() {
    all.operands.resize(1);
    pointwise();
  }

  void loss() {
    const int64_t reduction = integer("reduction", 1);
    const bool has_classes = contains(node_.op, "nll_") || node_.op == "cross_entropy_loss";
    if (!has_classes) pointwise();
    if (has_classes && rank() > 1) leading(2);
    all.averages = reduction == 1;
  }

  /// Layers whose first axis is the batch, in so many operands.
  void leading(size_t operands = 1) {
    for (size_t i = 0; i < operands; ++i) label_first(all.operands.at(i).second);
    label_first(all.results[0]);
  }

  void convolution() {
    if (rank() == all.operands.at(1).second.size()) leading();
  }

  /// It works along so many last axes of its first operand.
  void trailing(size_t count) {
    for (size_t i = 0; i + count < rank(); ++i) {
      all.operands[0].second[i] = all.results[0].at(i) = static_cast<int64_t>(i);
    }
  }

  void embedding() {
    Labels& tokens = all.operands.at(node_.op == "embedding" ? 1 : 0).second;
    tokens = plain_order(tokens.size());
    all.results[0] = tokens;
    all.results[0].push_back(worked_axis);
  }

  /// It works along these axes of so many operands. A result of lower rank has lost them.
  void along(const Shape& axes, size_t operands = 1) {
    Labels labels = axes.empty() ? worked(rank()) : plain_order(rank());
    for (const int64_t axis : axes) labels.at(from_front(axis, rank())) = worked_axis;
    for (size_t i = 0; i < std::min(operands, all.operands.size()); ++i) {
      if (all.operands[i].second.size() == rank()) all.operands[i].second = labels;
    }
    const Labels rest = filtered(labels, [](int64_t label) { return label != worked_axis; });
    for (Labels& result : all.results) {
      if (result.size() == rest.size()) result = rest;
      if (result.size() == labels.size()) result = labels;
    }
  }

  void along_dim(int64_t usual, size_t operands = 1) {
    along(integers("dim", integers("dims", {usual})), operands);
  }

  void reduction() {
    if (find_argument(node_, "other") != nullptr) return pointwise();
    const Shape axes = integers("dim", {});
    all.averages = node_.op == "mean" && (axes.empty() || axes.size() == rank());
    if (all.averages) all.operands[0].second = plain_order(rank());
    if (!all.averages) along(axes);
  }

  void slice() {
    const bool is_whole = integer("start", 0) == 0 && integer("end", INT64_MAX) == INT64_MAX &&
                          integer("step", 1) == 1;
    return is_whole ? like() : along_dim(0);
  }

  void windows() {
    along({integer("dimension", 0)});
    all.results[0] = all.operands[0].second;
    all.results[0].push_back(worked_axis);
  }

  void stack() {
    Labels labels = plain_order(rank());
    for (auto& operand : all.operands) operand.second = labels;
    const auto axis = static_cast<int64_t>(from_front(integer("dim", 0), rank() + 1));
    labels.insert(labels.begin() + axis, worked_axis);
    all.results[0] = labels;
  }

  void permutation() {
    Labels labels = all.operands[0].second = plain_order(rank());
    const auto axis = [&](const char* name, const char* other_name, int64_t usual) {
      return from_front(integer(name, integer(other_name, usual)), rank());
    };
    if (node_.op == "permute") {
      labels = transformed(integers("dims", {}),
                           [&](int64_t i) { return static_cast<int64_t>(from_front(i, rank())); });
    } else if (is_among(node_.op, {"t", "numpy_T"})) {
      std::ranges::reverse(labels);
    } else if (node_.op.starts_with("move")) {
      const auto source = static_cast<int64_t>(axis("source", "", 0));
      std::erase(labels, source);
      labels.insert(labels.begin() + static_cast<int64_t>(axis("destination", "", 0)), source);
    } else {
      std::swap(labels[axis("dim0", "axis0", -1)], labels[axis("dim1", "axis1", -2)]);
    }
    if (labels.size() == all.results[0].size()) all.results[0] = labels;
  }

  /// For expand and repeat: only an axis that keeps its extent may hold samples.
  void repetition() {
    like();
    all.broadcasts = false;
  }

  void product() {
    pointwise();
    Labels& a = all.operands.at(all.operands.size() - 2).second;
    Labels& b = all.operands.back().second;
    if (a.empty() || b.empty()) throw InputError("a factor has no axes");
    if (b.size() == 1) {
      a = all.results[0];
      a.push_back(worked_axis);
      b = worked(1);
      return;
    }
    if (a.size() == 1) b = worked(b.size());
    a.back() = b.back() = b.end()[-2] = worked_axis;
  }

  void attention() {
    pointwise();
    for (auto& [value, labels] : all.operands) {
      for (int64_t& label : labels) label = label < 2 ? worked_axis : label;
    }
  }

  void einsum() {
    const pt2::Argument* equation = find_argument(node_, "equation");
    std::string text = equation != nullptr ? equation->text : "";
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::vector<std::string> terms = split(text.substr(0, arrow), ',');
    if (arrow == std::string::npos || terms.size() != all.operands.size()) return;
    all.broadcasts = true;
    for (size_t i = 0; i < terms.size(); ++i) label_by_letters(terms[i], all.operands[i].second);
    label_by_letters(text.substr(arrow + 2), all.results[0]);
  }

  /// Axes before the first index stay, and a single index brings its own.
  void index() {
    const pt2::Argument* indices = find_argument(node_, "indices");
    if (indices == nullptr) return;
    const auto is_index = [](const pt2::Argument& item) { return !item.text.empty(); };
    const auto first = std::ranges::find_if(indices->items, is_index);
    const auto end = std::find_if_not(first, indices->items.end(), is_index);
    if (std::any_of(end, indices->items.end(), is_index)) return;
    const auto kept = static_cast<size_t>(first - indices->items.begin());
    trailing(rank() - std::min(kept, rank()));
    if (all.operands.size() != 2 || end - first != 1 || first->text != all.operands[1].first)
      return;
    if (graph_.meta(first->text)->scalar != Scalar::integer) return;
    Labels& labels = all.operands[1].second;
    for (size_t i = 0; i < labels.size(); ++i) {
      labels[i] = all.results[0].at(kept + i) = static_cast<int64_t>(kept + i);
    }
  }

  /// The states are [layer, sample, feature].
  void recurrent() {
    const pt2::Argument* states = find_argument(node_, "hx");
    if (states == nullptr || rank() != 3) return;
    const size_t axis = integer("batch_first", 0) != 0 ? 0 : 1;
    all.operands[0].second[axis] = all.results[0].at(axis) = 0;
    for (size_t i = 1; i <= values_in(*states).size(); ++i) {
      all.operands.at(i).second.at(1) = all.results.at(i).at(1) = 0;
    }
  }

  void cell() {
    leading(1 + all.results.size());
    label_first(all.results.back());
  }

  bool suits_ranks() const {
    const auto suits = [&](const std::string& x, const Labels& labels) {
      return labels.size() == rank_of(x);
    };
    return std::ranges::equal(values_made_by(node_), all.results, suits) &&
           std::ranges::all_of(all.operands,
                               [&](const auto& x) { return suits(x.first, x.second); });
  }

  size_t count_of(const char* name) const { return integers(name, {}).size(); }

 private:
  static Labels worked(size_t rank) { return Labels(rank, worked_axis); }

  static Labels from_the_end(size_t rank) {
    Labels labels = plain_order(rank);
    std::ranges::reverse(labels);
    return labels;
  }

  static void label_first(Labels& labels) {
    if (!labels.empty()) labels[0] = 0;
  }

  static size_t from_front(int64_t axis, size_t rank) { return full(Shape(rank, 1), 0).axis(axis); }

  /// The axes of an ellipsis count from its end, beyond all letters.
  static void label_by_letters(const std::string& term, Labels& labels) {
    const size_t dots = term.find("...");
    const size_t letters = term.size() - (dots == std::string::npos ? 0 : 3);
    if (letters > labels.size()) throw InputError("its equation does not suit its tensors");
    Labels found;
    for (size_t i = 0; i < term.size(); ++i) {
      if (term[i] != '.') found.push_back(static_cast<unsigned char>(term[i]));
      if (i != dots) continue;
      for (const int64_t label : from_the_end(labels.size() - letters))
        found.push_back(256 + label);
    }
    if (found.size() != labels.size()) throw InputError("its equation does not suit its tensors");
    labels = found;
  }

  size_t rank_of(const std::string& value) const {
    return graph_.meta(value) != nullptr ? graph_.meta(value)->shape.size() : 0;
  }

  size_t rank() const { return all.operands[0].second.size(); }

  Shape integers(const char* name, const Shape& usual) const {
    const pt2::Argument* argument = *name != 0 ? find_argument(node_, name) : nullptr;
    if (argument == nullptr) return usual;
    if (!values_in(*argument).empty()) throw InputError("its '{}' is computed", name);
    if (argument->kind != pt2::Argument::Kind::list) return {argument->integer};
    return transformed(argument->items, &pt2::Argument::integer);
  }

  int64_t integer(const char* name, int64_t usual) const {
    const Shape numbers = integers(name, {usual});
    if (numbers.size() != 1) throw InputError("its '{}' is no single number", name);
    return numbers[0];
  }

  const FlatGraph& graph_;
  const pt2::Node& node_;
};

using Rule = std::function<void(Labeller&)>;

constexpr const char* pointwise_ops =
    "__and__ __or__ __xor__ abs absolute acos acosh add addcdiv addcmul alias alpha_dropout "
    "arccos arcsin arctan arctan2 asin asinh atan atan2 atanh bernoulli bitwise_and bitwise_not "
    "bitwise_or bitwise_xor ceil celu clamp clamp_max clamp_min clip clone contiguous copy cos "
    "cosh deg2rad detach div divide dropout elu eq erf erfc exp exp2 expm1 exponential fill floor "
    "floor_divide fmod frac ge gelu greater greater_equal gt hardshrink hardsigmoid hardswish "
    "hardtanh hypot isclose isfinite isinf isnan le leaky_relu lerp less less_equal "
    "lift_fresh_copy log log10 log1p log2 log_sigmoid logaddexp logical_and logical_not "
    "logical_or logical_xor logit lt masked_fill maximum minimum mish mul multiply nan_to_num "
    "native_dropout ne neg negative normal not_equal pow rad2deg reciprocal relu relu6 remainder "
    "round rrelu rsqrt rsub selu sgn sigmoid sign silu sin sinc sinh softplus softshrink "
    "special_erf special_expit special_expm1 special_logit sqrt square sub subtract tan tanh "
    "threshold true_divide trunc uniform where xlogy zero";

constexpr const char* leading_ops =
    "_adaptive_avg_pool2d _native_batch_norm_legit _native_batch_norm_legit_functional "
    "_native_batch_norm_legit_no_training adaptive_avg_pool1d adaptive_avg_pool2d "
    "adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d avg_pool1d "
    "avg_pool2d avg_pool3d batch_norm channel_shuffle feature_alpha_dropout feature_dropout "
    "group_norm instance_norm max_pool1d max_pool2d max_pool2d_with_indices max_pool3d "
    "native_batch_norm prelu upsample_bicubic2d upsample_bilinear2d upsample_linear1d "
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d "
    "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d "
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa";

std::map<std::string, Rule> make_rules() {
  constexpr size_t every = SIZE_MAX;
  const std::vector<std::pair<std::string, Rule>> groups{
      {pointwise_ops, &Labeller::pointwise},
      {fmt::format("to _to_copy type_as empty_like full_like ones_like zeros_like rand_like "
                   "randn_like randint_like {} {} {}",
                   same_op, detach_op, ones_op),
       &Labeller::like},
      {"binary_cross_entropy binary_cross_entropy_with_logits cross_entropy_loss huber_loss kl_div "
       "l1_loss mse_loss nll_loss nll_loss2d nll_loss_nd smooth_l1_loss",
       &Labeller::loss},
      {leading_ops, [](Labeller& op) { op.leading(); }},
      {"grid_sampler", [](Labeller& op) { op.leading(2); }},
      {"conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution",
       &Labeller::convolution},
      {"linear", [](Labeller& op) { op.trailing(1); }},
      {"tril triu col2im", [](Labeller& op) { op.trailing(2); }},
      {"pixel_shuffle pixel_unshuffle im2col", [](Labeller& op) { op.trailing(3); }},
      {"layer_norm native_layer_norm rms_norm",
       [](Labeller& op) { op.trailing(op.count_of("normalized_shape")); }},
      {"pad constant_pad_nd", [](Labeller& op) { op.trailing(op.count_of("pad") / 2); }},
      {"embedding one_hot", &Labeller::embedding},
      {"chunk narrow select split split_with_sizes tensor_split unbind",
       [](Labeller& op) { op.along_dim(0); }},
      {"_log_softmax _safe_softmax _softmax argsort logcumsumexp cumprod cumsum flip glu "
       "index_select log_softmax softmax "
       "sort topk",
       [](Labeller& op) { op.along_dim(-1); }},
      {"cat concat concatenate gather scatter scatter_add",
       [](Labeller& op) { op.along_dim(0, every); }},
      {"diff slice_scatter take_along_dim",
       [](Labeller& op) {
         if (op.count_of("dim") > 0) op.along_dim(0, every);
       }},
      {"unfold", &Labeller::windows},
      {"cosine_similarity", [](Labeller& op) { op.along_dim(1, every); }},
      {"roll",
       [](Labeller& op) {
         if (op.count_of("dims") > 0) op.along_dim(0);
       }},
      {"all amax amin any argmax argmin count_nonzero linalg_norm median nanmean nansum "
       "linalg_vector_norm logsumexp max mean min norm prod "
       "repeat_interleave std std_mean sum var var_mean",
       &Labeller::reduction},
      {"slice", &Labeller::slice},
      {"stack", &Labeller::stack},
      {"mT moveaxis movedim numpy_T permute swapaxes swapdims t transpose", &Labeller::permutation},
      {"broadcast_to expand repeat", &Labeller::repetition},
      {"expand_as broadcast_tensors", &Labeller::pointwise},
      {"addmm baddbmm bmm matmul mm mv", &Labeller::product},
      {"scaled_dot_product_attention", &Labeller::attention},
      {"einsum", &Labeller::einsum},
      {"index", &Labeller::index},
      {"gru lstm rnn_relu rnn_tanh", &Labeller::recurrent},
      {"gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell", &Labeller::cell}};
  std::map<std::string, Rule> rules;
  for (const auto& [names, rule] : groups) {
    for (const std::string& name : split(names, ' ')) rules[name] = rule;
  }
  return rules;
}

}  // namespace

std::optional<AxisLabels> label_axes(const FlatGraph& graph, const pt2::Node& node) {
  static const std::map<std::string, Rule> rules = make_rules();
  const auto rule = rules.find(plain_op(node));
  if (rule == rules.end()) return std::nullopt;
  try {
    Labeller labeller(graph, node);
    rule->second(labeller);
    return labeller.suits_ranks() ? std::optional(std::move(labeller.all)) : std::nullopt;
  } catch (const InputError&) {  // It is a form that the rule does not know.
    return std::nullopt;
  } catch (const std::out_of_range&) {  // Its ranks do not suit the op, as its row will say.
    return std::nullopt;
  }
}

bool only_reshapes(const pt2::Node& node) {
  return is_among(plain_op(node), {"_unsafe_view", "flatten", "ravel", "reshape", "reshape_as",
                                   "squeeze", "unflatten", "unsqueeze", "view", "view_as"});
}

bool is_sized_factory(const pt2::Node& node) {
  const std::string op = node.op.starts_with("new_") ? node.op.substr(4) : node.op;
  return find_argument(node, "size") != nullptr &&
         is_among(op, {"empty", "full", "ones", "rand", "randint", "randn", "zeros"});
}

}  // namespace convoy::aten
