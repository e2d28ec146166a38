#include "convoy/onnx/translate.h"

#include "call.h"
#include "convoy/base/error.h"
#include "convoy/ops/functor.h"
#include "convoy/ops/term.h"

namespace convoy::onnx {
namespace {

Row row_for(const Op& op) {
  static const Rows table = [] {
    Rows all;
    for (Rows more : {attention_rows(), conv_rows(), elementwise_rows(), index_rows(), input_rows(),
                      norm_rows(), product_rows(), recurrent_rows(), resize_rows(), view_rows()}) {
      all.merge(more);
    }
    return all;
  }();
  // A user's layer may have the name of any op.
  if (ops::is_functor(op))
    throw InputError("it is a layer of your own, whose code ONNX cannot hold");
  if (const auto row = table.find(op.name()); row != table.end()) return row->second;
  if (ops::term_of(op)) return translate_formula;
  throw InputError("it has no translation");
}

/// For each value, whether the outputs depend on it.
std::vector<bool> needed_values(const Program& program, const Signature& signature) {
  std::vector<bool> needed(program.values().size());
  for (const Binding& output : signature.outputs) needed[output.value] = true;
  for (auto node = program.nodes().rbegin(); node != program.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId value) { return needed[value]; })) continue;
    for (const ValueId input : node->inputs) needed[input] = true;
  }
  return needed;
}

Type type_for(DType type) {
  return type == DType::i32 ? Type::i32 : Type::f32;
}

Order order_of(const Binding& binding, size_t rank) {
  return binding.is_channels_first ? channels_first(rank) : plain_order(rank);
}

std::string read_variable(const Variable& variable) {
  std::vector<float> values(element_count(variable.shape));
  if (variable.initialise) variable.initialise(values);
  return bytes_of(values);
}

class Translator {
 public:
  Translator(const Program& program, const std::vector<Variable>& variables,
             const Signature& signature)
      : program_(program), variables_(variables), signature_(signature) {
    for (const Binding& output : signature.outputs) draft_.take_name(output.name);
    for (const Binding& input : signature.inputs) add_input(input);
  }

  Model run() && {
    const std::vector<bool> needed = needed_values(program_, signature_);
    for (const convoy::Node& node : program_.nodes()) {
      if (std::ranges::any_of(node.outputs, [&](ValueId value) { return needed[value]; })) {
        add_or_note(node);
      }
    }
    if (!problems_.empty()) {
      throw InputError("this network cannot be written as ONNX: {}; export it as safetensors",
                       join(problems_, "; "));
    }
    draft_.begin("output");
    for (const Binding& output : signature_.outputs) add_output(output);
    return std::move(draft_).finish();
  }

 private:
  /// The tensor that `name` holds in that order, with the shape and type of a program's value.
  Tensor tensor_like(ValueId value, const std::string& name, const Order& order) {
    Tensor tensor = tensor_of(draft_, name, program_.type(value).shape, order);
    tensor.type = type_for(program_.type(value).dtype);
    return tensor;
  }

  void add_input(const Binding& input) {
    const Order order = order_of(input, program_.type(input.value).shape.size());
    Tensor x = tensor_like(input.value, draft_.take_name(input.name), order);
    const Type own = x.type;
    if (own == Type::i32) x.type = Type::i64;
    draft_.model.graph.inputs.push_back({x.name, x.type, x.held, input.description});
    tensors_[input.value] = cast(x, own);
  }

  void add_output(const Binding& output) {
    const Tensor y = tensor(output.value);
    const Order order = order_of(output, y.rank());
    const std::string source = y.in(order);
    Graph& graph = draft_.model.graph;
    graph.nodes.push_back({"Identity", {source}, {output.name}});
    graph.outputs.push_back({output.name, y.type, permuted(y.shape, order), output.description});
  }

  const Tensor& whole_variable(VariableId id) {
    if (const auto found = wholes_.find(id); found != wholes_.end()) return found->second;
    const Variable& variable = variables_.at(id);
    ensure(variable.dtype == DType::f32, "a program that is translated has variables of fp32");
    const size_t rank = variable.shape.size();
    const bool is_filter = variable.layout == Variable::Layout::filter;
    // A constant's own name may follow from its content, and so from the size of the batch.
    const bool is_constant = variable.role == Variable::Role::constant;
    const std::string name = is_constant ? draft_.name_constant() : draft_.take_name(variable.name);
    const Tensor whole = tensor_of(draft_, name, variable.shape,
                                   is_filter ? channels_first(rank) : plain_order(rank));
    draft_.model.initializers.push_back({whole.name, Type::f32, whole.held,
                                         [variable] { return read_variable(variable); },
                                         variable.is_weight()});
    return wholes_[id] = whole;
  }

  Tensor tensor(ValueId id) {
    if (const auto found = tensors_.find(id); found != tensors_.end()) return found->second;
    const Value& value = program_.values()[id];
    if (value.source == Value::Source::feed) {
      throw InputError("it reads '{}', which the model is not given",
                       program_.feeds()[value.index].name);
    }
    if (value.source != Value::Source::variable) {
      throw InputError("it reads a by-product of {}, which has no translation",
                       program_.producer(id)->op->name());
    }
    Tensor part = whole_variable(value.index);
    if (const int64_t elements = element_count(part.shape); value.type.elements() < elements) {
      part =
          slice(reshape(part, {elements}), 0, {value.first, value.first + value.type.elements()});
    }
    return tensors_[id] = reshape(part, value.type.shape);
  }

  void add(const convoy::Node& node) {
    draft_.begin(node.layer);
    Call call(draft_, program_, node, [this](ValueId value) { return tensor(value); });
    Tensors outputs{row_for(*node.op)(call)};
    call.require_all_read();
    append(outputs, call.further_outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorType& type = program_.type(node.outputs.at(i));
      ensure(outputs[i].shape == type.shape, "a translation gives the shape that its op does");
      tensors_[node.outputs[i]] = cast(outputs[i], type_for(type.dtype));
    }
  }

  /// A node that is refused gets outputs that stand in for its own, so that the others are tried.
  void add_or_note(const convoy::Node& node) {
    try {
      add(node);
    } catch (const InputError& error) {
      const std::string problem =
          fmt::format("the layer '{}' uses {}, and {}", node.layer, node.op->name(), error.what());
      if (!is_among(problem, problems_)) problems_.push_back(problem);
      for (const ValueId output : node.outputs) tensors_[output] = tensor_like(output, "", {});
    }
  }

  const Program& program_;
  const std::vector<Variable>& variables_;
  const Signature& signature_;
  Draft draft_;
  std::map<ValueId, Tensor> tensors_;
  std::map<VariableId, Tensor> wholes_;
  std::vector<std::string> problems_;
};

}  // namespace

Model translate(const Program& program, const std::vector<Variable>& variables,
                const Signature& signature) {
  return Translator(program, variables, signature).run();
}

}  // namespace convoy::onnx
