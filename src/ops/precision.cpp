// Mixed precision, as a rewrite of an fp32 program.
#include <algorithm>
#include <map>

#include "convoy/base/error.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/storage.h"
#include "formula.h"

namespace convoy::ops {
namespace {

class Cast : public ElementwiseOp {
 public:
  explicit Cast(DType type) : type_(type) {}
  std::string name() const override { return is_half(type_) ? "round" : "widen"; }
  Term term() const override { return Term::input(0); }
  OpTraits traits() const override { return {.is_rounding = is_half(type_)}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {{inputs[0].shape, type_}};
  }

  void lower(Lowering& at) const override {
    emit_cast(at, at.input<void>(0), at.input_type(0).dtype, at.output<void>(), type_,
              at.output_type().elements());
  }

 private:
  DType type_;
};

class PrecisionMixer {
 public:
  PrecisionMixer(Program& program, DType half_type, std::string exempt)
      : program_(program),
        half_type_(half_type),
        exempt_(std::move(exempt)),
        stays_wide_(program.values().size()),
        has_wide_reader_(program.values().size()) {
    for (const ValueId result : program.results()) stays_wide_[result] = true;
    for (const Contribution& contribution : program.contributions()) {
      stays_wide_[contribution.value] = true;
    }
    for (const Node& node : program.nodes()) note_readings(node);
  }

  void add(Node node) {
    const OpTraits traits = node.op->traits();
    const auto comes_half = [&](size_t i) {
      return i < node.inputs.size() && is_half(program_.type(node.inputs[i]).dtype);
    };
    const bool is_given_half = traits.follows_first_input
                                   ? comes_half(0)
                                   : std::ranges::any_of(traits.half_inputs, comes_half);
    const bool runs_half = may_be_half(node) && (traits.is_product || is_given_half);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool wants_half = runs_half && is_among(i, traits.half_inputs);
      if (wants_half == comes_half(i)) continue;
      if (!wants_half && is_among(i, traits.widens_inputs)) continue;
      ValueId& input = node.inputs[i];
      input = wants_half ? rounded(input, node) : add_cast(input, DType::f32, node);
    }

    const ValueId first = node.outputs[0];
    if (traits.rounds_output && may_be_half(node) && !stays_wide_[first] &&
        !has_wide_reader_[first]) {
      program_.value(first).type.dtype = half_type_;
    }
    std::vector<Node> widenings;
    for (size_t k = 0; runs_half && k < traits.half_outputs.size(); ++k) {
      ValueId& output = node.outputs.at(traits.half_outputs[k]);
      if (stays_wide_[output]) {
        const ValueId own = program_.add_value(program_.value(output));
        widenings.push_back({cast(DType::f32), {own}, {output}, node.layer, node.is_backward});
        output = own;
      }
      program_.value(output).type.dtype = half_type_;
    }
    program_.append(std::move(node));
    for (Node& widening : widenings) program_.append(std::move(widening));
  }

 private:
  bool may_be_half(const Node& node) const {
    return exempt_.empty() || !node.layer.starts_with(exempt_);
  }

  /// Only a product is sure to round an input that comes in fp32.
  void note_readings(const Node& node) {
    const OpTraits traits = node.op->traits();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool rounds = may_be_half(node) && traits.is_product && is_among(i, traits.half_inputs);
      if (!rounds) has_wide_reader_[node.inputs[i]] = true;
    }
  }

  ValueId add_cast(ValueId x, DType type, const Node& reader) {
    const ValueId y = program_.add_value({{program_.type(x).shape, type}});
    program_.append({cast(type), {x}, {y}, reader.layer, reader.is_backward});
    return y;
  }

  /// An activation is rounded once, so that the backward pass keeps only the small copy. Weights
  /// are rounded for each use, unless keep_rounded_weights() finds room for a copy.
  ValueId rounded(ValueId x, const Node& reader) {
    if (program_.value(x).source == Value::Source::variable) return add_cast(x, half_type_, reader);
    if (!rounded_.contains(x)) rounded_[x] = add_cast(x, half_type_, reader);
    return rounded_[x];
  }

  Program& program_;
  DType half_type_;
  std::string exempt_;
  std::vector<bool> stays_wide_;
  std::vector<bool> has_wide_reader_;
  std::map<ValueId, ValueId> rounded_;
};

}  // namespace

void emit_cast(CommandList& list, const void* x, DType from, void* y, DType to, int64_t count) {
  ensure(is_half(from) != is_half(to), "a cast widens or rounds");
  with_storage(is_half(from) ? from : to, [&]<class T>(T) {
    if constexpr (kernels::Half<T>) {
      if (is_half(from)) {
        list.map(kernels::Widen<T>{static_cast<const T*>(x), static_cast<float*>(y)}, 1, count);
      } else {
        list.map(kernels::Round<T>{static_cast<const float*>(x), static_cast<T*>(y)}, 1, count);
      }
    }
  });
}

OpPtr cast(DType type) {
  return std::make_shared<Cast>(type);
}

void mix_precision(Program& program, DType half_type, const std::string& exempt) {
  PrecisionMixer mixer(program, half_type, exempt);
  for (Node& node : program.take_nodes()) mixer.add(std::move(node));
}

}  // namespace convoy::ops
