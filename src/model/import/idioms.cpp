#include "idioms.h"

#include "convoy/base/lists.h"

namespace convoy::aten {
namespace {

using pt2::Argument;

/// The name of the value that an argument is. Empty if there is no node, or no such argument.
std::string value_of_argument(const pt2::Node* node, std::string_view name) {
  const Argument* argument = node != nullptr ? find_argument(*node, name) : nullptr;
  return argument != nullptr && argument->kind == Argument::Kind::value ? argument->text : "";
}

/// A number that the node spells out, alone or as a list of one.
std::optional<double> spelled_number(const pt2::Node* node, std::string_view name) {
  const Argument* argument = node != nullptr ? find_argument(*node, name) : nullptr;
  if (argument == nullptr) return std::nullopt;
  if (argument->items.size() == 1) argument = argument->items.data();
  if (argument->kind == Argument::Kind::real) return argument->real;
  if (!is_among(argument->kind, {Argument::Kind::integer, Argument::Kind::boolean})) return {};
  return static_cast<double>(argument->integer);
}

class IdiomFinder {
 public:
  explicit IdiomFinder(FlatGraph& graph) : graph_(graph) {}

  void run() {
    for (Step& step : graph_.steps) {
      // A chain must not reach across a write, which might change what it starts from.
      if (step.writes) makers_.clear();
      if (step.writes || step.is_without_gradient) continue;
      if (step.node.op == "scaled_dot_product_attention") share_heads(step.node);
      if (step.node.op == "mul") find_norm(step);
      if (step.node.op == "add") find_rotation(step);
      for (const std::string& value : values_made_by(step.node)) makers_[value] = &step.node;
    }
  }

 private:
  const pt2::Node* maker(const std::string& value, std::string_view op) const {
    const auto found = makers_.find(value);
    return found != makers_.end() && found->second->op == op ? found->second : nullptr;
  }

  /// The node that makes `node`'s argument "self", if it is that op.
  const pt2::Node* before(const pt2::Node* node, std::string_view op) const {
    return maker(value_of_argument(node, "self"), op);
  }

  /// Empty unless the value is a tensor of floats.
  Shape shape_of(const std::string& value) const {
    const pt2::TensorMeta* meta = graph_.meta(value);
    return meta != nullptr && meta->scalar == Scalar::real ? meta->shape : Shape();
  }

  /// Looks through conversions from one type of floats to another.
  std::string unconverted(std::string value) const {
    for (const pt2::Node* cast = nullptr;
         (cast = maker(value, "to")) != nullptr || (cast = maker(value, "type_as")) != nullptr;) {
      if (shape_of(value).empty() || shape_of(first_value(*cast)).empty()) break;
      value = first_value(*cast);
    }
    return value;
  }

  void find_norm(Step& step) const {
    const std::string a = unconverted(value_of_argument(&step.node, "self"));
    const std::string b = unconverted(value_of_argument(&step.node, "other"));
    for (const auto& [x, factor] : {std::pair{a, b}, {b, a}}) {
      if (shape_of(x).size() < 2) continue;
      const Shape width{shape_of(x).back()};
      const pt2::Node* norm = maker(x, rms_norm_op);
      if (norm != nullptr && norm->inputs.size() == 2 && shape_of(factor) == width) {
        std::vector<pt2::NamedArgument> inputs = norm->inputs;
        inputs.push_back({"weight", value_argument(factor)});
        return replace_op(step, rms_norm_op, inputs);
      }
      if (const std::optional<double> eps = eps_of_inverse_rms(factor, x)) {
        const Argument number{.kind = Argument::Kind::real, .real = *eps};
        return replace_op(step, rms_norm_op, {{"input", value_argument(x)}, {"eps", number}});
      }
    }
  }

  /// The eps with which `factor` is rsqrt(x.pow(2).mean(-1, keepdim=True) + eps), if it is that.
  std::optional<double> eps_of_inverse_rms(const std::string& factor, const std::string& x) const {
    const pt2::Node* sum = before(maker(factor, "rsqrt"), "add");
    const pt2::Node* mean = before(sum, "mean");
    const pt2::Node* square = before(mean, "pow");
    const bool agrees = spelled_number(square, "exponent") == 2 &&
                        unconverted(value_of_argument(square, "self")) == x &&
                        spelled_number(mean, "dim") == -1 && spelled_number(mean, "keepdim") == 1 &&
                        find_argument(*sum, "alpha") == nullptr;
    return agrees ? spelled_number(sum, "other") : std::nullopt;
  }

  void find_rotation(Step& step) const {
    const pt2::Node* kept = before(&step.node, "mul");
    const pt2::Node* turned = maker(value_of_argument(&step.node, "other"), "mul");
    const std::string x = value_of_argument(kept, "self");
    const std::string cosines = value_of_argument(kept, "other");
    const std::string sines = value_of_argument(turned, "other");
    if (shape_of(x).size() != 4 || shape_of(cosines).empty() || shape_of(sines).empty() ||
        find_argument(step.node, "alpha") != nullptr || !swaps_halves(before(turned, "cat"), x)) {
      return;
    }
    replace_op(step, rotary_op,
               {{"input", value_argument(x)},
                {"cos", value_argument(cosines)},
                {"sin", value_argument(sines)}});
  }

  /// Whether the node is cat([-x[..., half:], x[..., :half]], -1), for an x of four axes.
  bool swaps_halves(const pt2::Node* join, const std::string& x) const {
    const auto works_on_last_axis = [](const pt2::Node* node) {
      return is_among(spelled_number(node, "dim").value_or(0), {-1.0, 3.0});
    };
    if (!works_on_last_axis(join) || find_argument(*join, "tensors") == nullptr) return false;
    const std::vector<std::string> parts = values_in(*find_argument(*join, "tensors"));
    const int64_t half = shape_of(x).back() / 2;
    const auto is_half_from = [&](const pt2::Node* part, int64_t start) {
      return works_on_last_axis(part) && value_of_argument(part, "self") == x &&
             spelled_number(part, "start") == start &&
             spelled_number(part, "step").value_or(1) == 1 &&
             std::min<double>(spelled_number(part, "end").value_or(-1),
                              2.0 * static_cast<double>(half)) == static_cast<double>(start + half);
    };
    return parts.size() == 2 && 2 * half == shape_of(x).back() &&
           is_half_from(before(maker(parts[0], "neg"), "slice"), half) &&
           is_half_from(maker(parts[1], "slice"), 0);
  }

  /// The heads [sample, head, position, feature] that `value` repeats, each in a row, as Hugging
  /// Face's repeat_kv does. Empty if it is anything else.
  std::string repeated_heads(const std::string& value) const {
    const pt2::Node* expansion = before(maker(value, "reshape"), "expand");
    const pt2::Node* widening = before(expansion, "unsqueeze");
    if (spelled_number(widening, "dim") != 2) return "";
    const std::string heads = value_of_argument(widening, "self");
    const Shape own = shape_of(heads);
    const Shape all = shape_of(value);
    if (own.size() != 4 || all.size() != 4 || own[1] == 0) return "";
    const Shape expanded{own[0], own[1], all[1] / own[1], own[2], own[3]};
    const bool agrees = all == Shape{own[0], all[1], own[2], own[3]} &&
                        shape_of(first_value(*maker(value, "reshape"))) == expanded;
    return agrees ? heads : "";
  }

  void share_heads(pt2::Node& node) const {
    const Shape query = shape_of(value_of_argument(&node, "query"));
    const std::string keys = repeated_heads(value_of_argument(&node, "key"));
    const std::string values = repeated_heads(value_of_argument(&node, "value"));
    if (keys.empty() || values.empty() || query.size() != 4) return;
    for (const char* name : {"key", "value"}) {
      if (shape_of(value_of_argument(&node, name))[1] != query[1]) return;
    }
    std::erase_if(node.inputs, [](const pt2::NamedArgument& input) {
      return is_among(input.name, {"key", "value", "enable_gqa"});
    });
    node.inputs.push_back({"key", value_argument(keys)});
    node.inputs.push_back({"value", value_argument(values)});
    node.inputs.push_back({"enable_gqa", integer_argument(1)});
  }

  FlatGraph& graph_;
  std::map<std::string, const pt2::Node*> makers_;
};

}  // namespace

void recognise_idioms(FlatGraph& graph) {
  IdiomFinder(graph).run();
}

}  // namespace convoy::aten
