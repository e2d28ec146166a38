// Ops on token and class numbers.
#include "convoy/kernels/tokens.h"

#include "convoy/base/error.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/sequences.h"
#include "convoy/ops/storage.h"
#include "gradient_op.h"

namespace convoy::ops {
namespace {

constexpr const char* embedding_gradient_name = "embedding_gradient";

/// Emits the passes that sort the places of the first input by token, and returns their keys.
const int64_t* emit_token_sort(Lowering& at) {
  constexpr int64_t work = 64;
  const int64_t count = at.input_type(0).elements();
  const auto take_keys = [&] {
    return reinterpret_cast<int64_t*>(at.take_bytes(checked_mul(count, sizeof(int64_t))));
  };
  int64_t* keys = take_keys();
  int64_t* merged = take_keys();
  for (int64_t run = 1; run == 1 || run < count; run *= kernels::SortTokens::ways) {
    at.map(kernels::SortTokens{at.input<int32_t>(0), keys, count, run, merged}, 1, count, work);
    std::swap(keys, merged);
  }
  return keys;
}

class Embedding : public Op {
 public:
  std::string name() const override { return "embedding"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].dtype == DType::i32, "an embedding reads tokens");
    if (inputs[0].elements() > INT32_MAX) {
      throw InputError("it would look up over 2^31 tokens in one micro-batch; lower micro_batch");
    }
    TensorType y{inputs[0].shape};
    y.shape.push_back(inputs[1].columns());
    return {y};
  }

  /// The table may come in 16 bits. The rows are fp32 either way.
  OpTraits traits() const override { return {.half_inputs = {1}, .is_lookup = true}; }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    with_storage(at.input_type(1).dtype, [&]<class T>(T) {
      at.map(kernels::Embed<T>{at.input<int32_t>(0), at.input<T>(1), at.input_type(1).rows(),
                               y.columns(), at.output()},
             y.rows(), y.columns());
    });
  }

  void differentiate(Backward& backward) const override {
    backward.give(1, embedding_gradient(backward.input_type(1)),
                  {backward.input(0), backward.gradient()});
  }
};

class DiscountPadding : public Op {
 public:
  std::string name() const override { return "discount_padding"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    at.map(kernels::DiscountPadding{at.input<int32_t>(1), at.input_type(1).columns(), at.input(0),
                                    x.columns(), at.output()},
           x.rows(), x.columns());
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, discount_padding(), {backward.gradient(), backward.input(1)});
  }
};

class OneHot : public Op {
 public:
  explicit OneHot(int64_t classes) : classes_(classes) {}
  std::string name() const override { return "one_hot"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {{{inputs[0].elements(), classes_}}};
  }

  void lower(Lowering& at) const override {
    at.map(kernels::OneHot{at.input<int32_t>(0), classes_, at.output()}, at.output_type().rows(),
           classes_);
  }

 private:
  int64_t classes_;
};

class ToLabels : public Op {
 public:
  std::string name() const override { return "to_labels"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].columns() == 1, "a mask has one channel");
    return {{{inputs[0].shape.begin(), inputs[0].shape.end() - 1}, DType::i32}};
  }

  void lower(Lowering& at) const override {
    at.map(kernels::ToLabels{at.input(0), at.output<int32_t>()}, 1, at.output_type().elements());
  }
};

}  // namespace

OpPtr embedding() {
  return std::make_shared<Embedding>();
}

OpPtr embedding_gradient(const TensorType& rows, int64_t first_token) {
  const auto lower = [=](Lowering& at) {
    if (at.input_count() < 3) {
      at.map(kernels::Fill{0, at.output()}, 1, rows.elements());
    } else if (at.input(2) != at.output()) {
      at.map(kernels::CopyColumns{.x = at.input(2), .y = at.output()}, 1, rows.elements());
    }
    const int64_t count = at.input_type(0).elements();
    at.map(kernels::EmbedGradient{emit_token_sort(at), count, at.input(1), rows.columns(),
                                  first_token, rows.rows(), at.output()},
           count, rows.columns());
  };
  return gradient_op(embedding_gradient_name, {rows}, {.overwrites = {2}, .is_lookup = true},
                     lower);
}

ValueIds add_lookups_to_tiles(Program& program, ValueId table_gradient, const ValueIds& tiles) {
  const Node lookups = *program.producer(table_gradient);
  ensure(lookups.op->name() == embedding_gradient_name, "one embedding reads a tied table whole");
  for (Node& node : program.take_nodes()) {
    if (node.outputs != lookups.outputs) program.append(std::move(node));
  }
  program.begin_layer(lookups.layer);
  ValueIds totals;
  int64_t first_token = 0;
  for (const ValueId tile : tiles) {
    const TensorType rows = program.type(tile);
    totals.push_back(program.apply(embedding_gradient(rows, first_token),
                                   {lookups.inputs[0], lookups.inputs[1], tile}));
    first_token += rows.rows();
  }
  return totals;
}

OpPtr discount_padding() {
  return std::make_shared<DiscountPadding>();
}

OpPtr one_hot(int64_t classes) {
  return std::make_shared<OneHot>(classes);
}

OpPtr to_labels() {
  return std::make_shared<ToLabels>();
}

}  // namespace convoy::ops
