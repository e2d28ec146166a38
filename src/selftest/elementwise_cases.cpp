// Elementwise functions, broadcasting, and the layers that are made of them.
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/ops/elementwise.h"
#include "table.h"

namespace convoy::selftest {
namespace {

void add_elementwise_layer_cases(Table& t) {
  // The first shape suits a GPU's aligned kernel, and takes several of the CPU's blocks.
  for (const Shape& x : {Shape{3, 10, 40}, Shape{3, 5, 21}}) {
    t.layer("gelu", floats(x, -6, 6));
    t.layer("gelu", floats(x, -6, 6), "approximate='tanh'");
    t.layer("silu", floats(x, -8, 8));
  }
  t.layers("multiply of three", floats({2, 3, 21}),
           "{type='silu'}, {type='multiply', from=['0','input','0']}");
  t.layers("multiply by a flat vector", floats({3, 3, 3, 8}),
           "{type='global_avg_pool'}, {type='multiply', from=['0','input']}");
}

void add_function_cases(Table& t) {
  const Input any = floats({3, 5, 24}, -4, 4);
  const Input positive = floats({3, 5, 21}, 0.5, 4);
  const auto add = [&](const Input& x, const OpPtr& op, const char* pytorch) {
    t.op(op->name(), {x}, op, pytorch);
  };
  add(any, ops::softplus(), "F.softplus(a)");
  add(any, ops::hardswish(), "F.hardswish(a)");
  add(any, ops::hardsigmoid(), "F.hardsigmoid(a)");
  add(any, ops::hardtanh(-1, 2), "F.hardtanh(a, -1, 2)");
  add(floats({3, 21}, -0.9, 1), ops::log1p(), "a.log1p()");
  add(floats({3, 21}), ops::expm1(), "a.expm1()");
  add(any, ops::elu(), "F.elu(a)");
  add(any, ops::mish(), "F.mish(a)");
  add(any, ops::negate(), "-a");
  add(any, ops::abs(), "a.abs()");
  add(constants({3, 5, 24}, -4, 4), ops::floor(), "a.floor()");
  add(constants({3, 5, 21}, -4, 4), ops::trunc(), "a.trunc()");
  add(any, ops::sin(), "a.sin()");
  add(any, ops::cos(), "a.cos()");
  add(any, ops::erf(), "a.erf()");
  add(any, ops::clamp(-1, 2), "a.clamp(-1, 2)");
  add(positive, ops::clamp(-INFINITY, 2), "a.clamp(max=2)");
  add(positive, ops::log(), "a.log()");
  add(positive, ops::sqrt(), "a.sqrt()");
  add(positive, ops::rsqrt(), "a.rsqrt()");
  add(positive, ops::reciprocal(), "1 / a");
  for (const float exponent : {-2.0F, -0.5F, 1.75F, 3.0F, 9.0F}) {
    const bool takes_any_sign = exponent > 2;
    t.op(fmt::format("pow by {}", exponent), {takes_any_sign ? floats({3, 21}, -2, 2) : positive},
         ops::pow(exponent), fmt::format("a ** {}", exponent));
  }
  t.op("to_float", {labels({3, 8}, 1000)}, ops::to_float(), "a.double()");
  t.op("to_float", {labels({3, 7}, 1000)}, ops::to_float(), "a.double()");
  const auto through_int32 = [](Builder& b, const ValueIds& in) {
    return b.apply(ops::to_float(), {b.apply(ops::to_int32(), in)});
  };
  t.ops("to_int32", {constants({3, 21}, -50, 50)}, through_int32, "a.trunc()");
  t.op("subtract from a scalar", {any}, ops::with_scalar(ops::subtract(), 0, 1), "1 - a");
  t.op("add a scalar", {any}, ops::with_scalar(ops::add(), 1, 0.3F), "a + 0.3");
}

void add_broadcasting_cases(Table& t) {
  const auto add = [&](const OpPtr& op, const Input& a, const Input& b, const char* pytorch) {
    t.op(fmt::format("{} with {}", op->name(), format_shape(b.type.shape)), {a, b}, op, pytorch);
  };
  for (const int64_t c : {40, 21}) {
    add(ops::add(), floats({3, 7, c}), floats({7, c}), "a + b");
    add(ops::multiply(), floats({3, 7, c}), floats({3, 1, 1}), "a * b");
    add(ops::subtract(), floats({3, 1, c}), floats({7, 1}), "a - b");
    add(ops::divide(), floats({c}), floats({3, 7, c}, 0.5, 2), "a / b");
  }
  add(ops::add(), floats({1, 7, 8}), floats({7, 8}), "a + b");
  add(ops::multiply(), floats({2, 1, 3, 1, 8}), floats({3, 1, 2, 1}), "a * b");
  add(ops::multiply(), floats({2, 1100}), floats({1100}), "a * b");
  add(ops::prelu(), floats({3, 7, 8}), floats({8}), "torch.where(a > 0, a, a * b)");
  add(ops::maximum(), floats({3, 7, 8}), floats({7, 8}), "torch.maximum(a, b)");
  add(ops::minimum(), floats({3, 21}), floats({3, 21}), "torch.minimum(a, b)");
}

void add_condition_cases(Table& t) {
  using enum ops::Relation;
  const std::vector<std::pair<ops::Relation, const char*>> relations{
      {less, "<"},           {less_equal, "<="}, {greater, ">"},
      {greater_equal, ">="}, {equal, "=="},      {not_equal, "!="}};
  for (const auto& [relation, sign] : relations) {
    const OpPtr op = ops::compare(relation);
    t.op(op->name(), {constants({9, 21}), constants({21})}, op, fmt::format("a {} b", sign))
        .is_coarse = true;
  }
  t.ops(
      "where", {constants({7, 1}), floats({3, 7, 8}), floats({7, 8})},
      [](Builder& b, const ValueIds& in) {
        const ValueId mask = b.apply(ops::with_scalar(ops::compare(greater), 1, 0), {in[0]});
        return b.apply(ops::where(), {mask, in[1], in[2]});
      },
      "torch.where(a > 0, b, c)");
}

/// Chains that keep several values in registers, round one of them, and have two outputs.
void add_chain_cases(Table& t) {
  const auto recipe = [](Builder& b, const ValueIds& in) {
    const ValueId gate = b.apply(ops::add(), {in[0], in[1]});
    const ValueId rounded =
        b.apply(ops::cast(DType::bf16), {b.apply(ops::multiply(), {gate, in[2]})});
    const ValueId product = b.apply(ops::multiply(), {b.apply(ops::silu(), {gate}), in[3]});
    const ValueId y =
        b.apply(ops::subtract(), {product, b.apply(ops::cast(DType::f32), {rounded})});
    b.program().output("gate", gate);
    b.program().output("fused", y);
    ops::fuse_elementwise(b.program());
    ensure(b.program().nodes().size() == 1, "a case's chain is fused");
    return y;
  };
  for (const int64_t c : {40, 21}) {
    t.ops("chain",
          {constants({3, 7, c}, -9, 9), constants({c}), constants({3, 1, 1}, 2, 4),
           constants({3, 7, c})},
          recipe,
          "dict.fromkeys(['y', 'fused'], F.silu(a + b) * d - ((a + b) * c).bfloat16()) | {'gate': "
          "a + b}")
        .is_coarse = true;
  }
}

/// These reach the forms that are compiled for GPUs.
void add_transformer_chain_cases(Table& t) {
  t.layers("gelu between dense layers", floats({2, 3, 8}),
           "{type='dense', units=16}, {type='gelu'}, {type='dense', units=24}, "
           "{type='gelu', approximate='tanh'}, {type='dense', units=16}, "
           "{type='add', from=['1','4']}, {type='dense', units=8}")
      .fuses_chains = true;
  Case& gate = t.layers(
      "multiply as a gate between dense layers", floats({2, 3, 8}),
      "{type='dense', units=24, bias=false}, {type='dense', units=24, bias=false, from='input'}, "
      "{type='silu', from='0'}, {type='multiply', from=['2','1']}, {type='dense', units=8}");
  gate.fuses_chains = gate.chains_products = true;
}

}  // namespace

void add_elementwise_cases(Table& t) {
  add_elementwise_layer_cases(t);
  add_function_cases(t);
  add_broadcasting_cases(t);
  add_condition_cases(t);
  add_chain_cases(t);
  add_transformer_chain_cases(t);
}

}  // namespace convoy::selftest
