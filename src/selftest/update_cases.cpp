// The rows of the table whose commands belong to no op: update rules, gradient clipping, loss
// scaling, and the copy that stages a part of a huge convolution.
#include <cmath>
#include <cstring>

#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/gradient_norm.h"
#include "convoy/kernels/loss_scale.h"
#include "convoy/kernels/update.h"
#include "convoy/model/model.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/update_rules.h"
#include "table.h"

namespace convoy::selftest {
namespace {

using kernels::LossScale;
using kernels::UpdateScalars;

/// Lets a case emit such commands, which overwrite its inputs.
class InPlace : public Op {
 public:
  explicit InPlace(std::function<void(Lowering&)> emit) : emit_(std::move(emit)) {}
  std::string name() const override { return "update"; }
  /// A node must have an output. Nothing writes or reads this one.
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override {
    return {TensorType{{1}}};
  }
  void lower(Lowering& at) const override { emit_(at); }

 private:
  std::function<void(Lowering&)> emit_;
};

void apply_in_place(Builder& b, const ValueIds& in, std::function<void(Lowering&)> emit) {
  b.apply(std::make_shared<InPlace>(std::move(emit)), in);
}

/// Returns the address of a row of an input, which is a matrix.
template <class T = float>
T* row_of(const Lowering& at, size_t input, int64_t row) {
  return static_cast<T*>(
      advanced(at.input<void>(input), row * at.input_type(input).columns(), DType::f32));
}

/// An input with a row for each of these structs, whose bytes it takes for floats.
template <class T>
Input structs(const std::vector<T>& items) {
  const Shape shape{std::ssize(items), int64_t{sizeof(T)} / size_of(DType::f32)};
  Input input{{shape}};
  input.listed.resize(input.type.elements());
  std::memcpy(input.listed.data(), static_cast<const void*>(items.data()), input.type.bytes());
  return input;
}

// optimize() in tools/python/op_fixtures.py has the same rate and gradient scale. A row with betas
// must use these, since the steps' corrections come from them.
constexpr int update_steps = 3;
constexpr double adam_beta1 = 0.8;
constexpr double adam_beta2 = 0.95;

Input scalars_of_steps(float weight_limit) {
  std::vector<UpdateScalars> steps;
  for (int step = 1; step <= update_steps; ++step) {
    steps.push_back(
        {.lr = 0.125F,
         .first_correction = static_cast<float>(1 - std::pow(adam_beta1, step)),
         .second_correction = static_cast<float>(std::sqrt(1 - std::pow(adam_beta2, step))),
         .gradient_scale = 0.75F,
         .weight_limit = weight_limit,
         .is_first_step = step == 1 ? 1 : 0});
  }
  return structs(steps);
}

/// Takes a variable, each step's totals and each step's scalars. Returns the variable after them.
ValueId apply_rule(Builder& b, ValueIds in, const UpdateRulePtr& rule) {
  for (const std::string& name : rule->state_names()) {
    in.push_back(b.apply(ops::fill(b.type(in[0]).shape, 0), {}));
    b.program().output(name, in.back());
  }
  apply_in_place(b, in, [rule](Lowering& at) {
    UpdateBuffers buffers{.count = at.input_type(0).elements(), .values = at.input(0)};
    for (size_t i = 3; i < at.input_count(); ++i) buffers.state.push_back(at.input(i));
    for (int step = 0; step < update_steps; ++step) {
      buffers.totals = row_of(at, 1, step);
      buffers.scalars = row_of<UpdateScalars>(at, 2, step);
      at.emit(rule->lower(buffers));
    }
  });
  return in[0];
}

void add_rule_cases(Table& t) {
  const auto rule = [&](const std::string& title, const UpdateRulePtr& tried,
                        const std::string& pytorch, float weight_limit = 0) {
    for (const int64_t n : {1024, 333}) {
      t.ops(
          title, {constants({n}), constants({update_steps, n}), scalars_of_steps(weight_limit)},
          [tried](Builder& b, const ValueIds& in) { return apply_rule(b, in, tried); }, pytorch);
    }
  };
  // An optimizer's type and keys are those of a job file, which PyTorch's optimizers share.
  const auto optimizer = [&](const char* type, const char* keys, float weight_limit = 0) {
    const std::string toml = fmt::format("keys = {{{}}}", keys);
    rule(fmt::format("{} ({})", type, keys),
         make_optimizer(type, parse_toml(toml, type).at("keys")),
         fmt::format("optimize(a, b, '{}', '{}', {})", type, toml, weight_limit), weight_limit);
  };
  optimizer("sgd", "momentum=0");
  optimizer("sgd", "weight_decay=0", /*weight_limit=*/0.5F);
  optimizer("sgd", "momentum=0.9, dampening=0.2, weight_decay=0.1");
  optimizer("sgd", "momentum=0.8, nesterov=true, weight_decay=0.1");
  // A large eps shows in the result, and keeps a gradient near zero from magnifying its rounding.
  optimizer("adam", "betas=[0.8,0.95], eps=0.05, weight_decay=0.1");
  optimizer("adamw", "betas=[0.8,0.95], eps=0.05, weight_decay=0.1");
  optimizer("rmsprop", "alpha=0.9, eps=0.05");
  optimizer("rmsprop", "alpha=0.9, eps=0.05, momentum=0.7, centered=true, weight_decay=0.1");
  rule("blend", ops::blend(0.9, 0.05), "reduce(lambda x, total: 0.9 * x + 0.05 * total, b, a)");
  rule("blend that assigns", ops::blend(0, 1), "b[-1]");
  rule("average of weights", ops::moving_average(0.75), "reduce(lambda x, w: x.lerp(w, 0.25), b)");
}

/// Runs the kernels of clipping in the order of a step, on gradients of three chunks, which are
/// then divided by 4. y is the gradient scale.
void add_clipping_case(Table& t, const char* title, float max_norm) {
  constexpr int64_t width = 64;
  const auto emit = [=](Lowering& at) {
    float* chunks = at.take_floats(3 * width);
    float* spans = at.take_floats(2 * width);
    float* total = at.take_floats(width);
    auto* scalars = at.input<UpdateScalars>(3);
    at.map(kernels::SumSquares{at.input(0), width, chunks}, 3, width);
    at.map(kernels::SumSpans{at.input<kernels::SumSpans::Span>(1), chunks, spans, width}, 2, width);
    at.map(kernels::SumRows{spans, 2, total, width}, 1, width);
    at.map(kernels::DivideGradients{at.input(2), scalars}, 1, 1);
    at.map(kernels::ClipScale{total, width, max_norm, scalars}, 1, 1);
  };
  t.ops(
      title,
      {constants({3 * kernels::SumSquares::rows, width}),
       structs<kernels::SumSpans::Span>({{0, 1, 1}, {1, 2, 0}}), structs<float>({4}),
       structs<UpdateScalars>({{}})},
      [emit](Builder& b, const ValueIds& in) {
        apply_in_place(b, in, emit);
        constexpr int64_t scale = offsetof(UpdateScalars, gradient_scale) / sizeof(float);
        return b.apply(ops::slice(1, {scale, scale + 1}), {in[3]});
      },
      fmt::format("({} / ((a / 4).norm() + 1e-6)).clamp(max=1) / 4", max_norm));
}

/// The first loss scale sees an overflow, whose update is skipped, and then two sound steps. The
/// second is about to grow, and sees one sound step.
ValueId apply_loss_scales(Builder& b, const ValueIds& in) {
  apply_in_place(b, in, [](Lowering& at) {
    for (int64_t step = 0; step < 4; ++step) {
      at.map(kernels::AdjustLossScale{row_of(at, 2, 2 * step), 2, 0.25F, 0.125F,
                                      row_of<LossScale>(at, 3, step / 3),
                                      row_of<UpdateScalars>(at, 4, step)},
             1, 1);
    }
    at.emit(make_optimizer("sgd")->lower(
        {5, at.input(0), at.input(1), {}, at.input<UpdateScalars>(4)}));
  });
  b.program().output("scales", in[3]);
  b.program().output("scalars", b.apply(ops::slice(0, {2, 3}), {in[4]}));
  return in[0];
}

/// Copies the first input over the second, by way of an odd address.
ValueId apply_byte_copies(Builder& b, const ValueIds& in) {
  apply_in_place(b, in, [](Lowering& at) {
    const int64_t bytes = at.input_type(0).bytes();
    auto* odd = static_cast<uint8_t*>(advanced(at.take_bytes(bytes + 1), 1, DType::u8));
    at.map(kernels::CopyBytes{at.input<uint8_t>(0), odd}, 1, bytes);
    at.map(kernels::CopyBytes{odd, at.input<uint8_t>(1)}, 1, bytes);
  });
  return in[1];
}

}  // namespace

void add_update_cases(Table& t) {
  const size_t first = t.rows.size();
  add_rule_cases(t);
  t.ops("loss_scale",
        {constants({5}), structs(std::vector(5, NAN)),
         structs<float>({1, INFINITY, 1, 2, 1, 3, 1, 4}),
         structs<LossScale>({{.scale = 8}, {8, LossScale::steps_to_grow - 1}}),
         structs(std::vector<UpdateScalars>(4))},
        apply_loss_scales,
        "dict(y=a, scales=[4, 2, 1, 0, 1 - 0.75**2, 1 - 0.875**2, 16, 0, 0, 0, 0.25, 0.125], "
        "scalars=[0, 1 - 0.75**2, (1 - 0.875**2) ** 0.5, 0.25, 0, 0, 0, 0])");
  t.ops("copy_bytes", {constants({333}), constants({333})}, apply_byte_copies, "a");
  // These stay last. Tests plant a fault in them, after which a GPU fails every case.
  add_clipping_case(t, "clipping a large norm", 5);
  add_clipping_case(t, "clipping a small norm", 500);
  for (Case& row : std::span(t.rows).subspan(first)) row.writes_inputs = true;
}

}  // namespace convoy::selftest
