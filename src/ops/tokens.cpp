// Ops on token and class numbers.
#include "convoy/kernels/tokens.h"

#include "convoy/base/error.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/sequences.h"
#include "convoy/ops/storage.h"
#include "gradient_op.h"

namespace convoy::ops {
namespace {

/// (tokens, dy) -> dtable.
OpPtr embedding_gradient(const TensorType& table) {
  const auto lower = [=](Lowering& at) {
    const int32_t* tokens = at.input<int32_t>(0);
    const auto count = static_cast<int32_t>(at.input_type(0).elements());
    auto* links = reinterpret_cast<kernels::TokenLink*>(
        at.take_bytes(checked_mul(count, sizeof(kernels::TokenLink))));
    at.map(kernels::Fill{0, at.output()}, 1, table.elements());
    at.map(kernels::LinkTokens{tokens, count, links}, 1, count,
           std::min<int64_t>(count, table.rows()));
    at.map(kernels::EmbedGradient{tokens, links, count, at.input(1), table.columns(), at.output()},
           count, table.columns());
  };
  return gradient_op("embedding_gradient", {table}, {.is_lookup = true}, lower);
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
      at.map(kernels::Embed<T>{at.input<int32_t>(0), at.input<T>(1), y.columns(), at.output()},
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
