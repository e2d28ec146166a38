#include "index_checks.h"

#include <utility>

#include "composed.h"
#include "convoy/graph/faults.h"
#include "convoy/ops/update_rules.h"
#include "flat_graph.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

Tensor without_repetitions(Tensor x) {
  for (const int64_t axis : plain_order(x.rank())) {
    x = slice(x, axis, {0, x.parts().held[axis]});
  }
  return x;
}

void report_fault(Builder& builder, const Tensor& count, const std::string& message) {
  int64_t number = 0;
  while (builder.find_variable(fault_name(number, message)) != no_variable) ++number;
  const LayerTreatment outer = std::exchange(builder.use.layer, {});
  const VariableId fault = builder.declare(
      {fault_name(number, message), {1}, Variable::Role::metric, {}, ops::blend(1, 1)});
  builder.use.layer = outer;
  builder.program().contribute(fault, count.value(builder));
}

/// `lowest` may lie below the range that the message gives.
void check_from(const Call& call, const Tensor& indices, Range allowed, int64_t lowest) {
  Builder& builder = call.builder();
  if (indices.elements() == 0 || (!indices.is_constant() && !builder.is_training())) return;
  const Tensor own = without_repetitions(tensor_of(derived_from(indices)));
  const Tensor count =
      sum(equal(both(own >= whole(lowest), own < Tensor(static_cast<double>(allowed.end))), 0));
  const std::string problem =
      fmt::format("got an index outside {} to {}", allowed.begin, allowed.end - 1);
  if (!count.is_constant()) {
    report_fault(builder, count, fmt::format("{} {}", describe(call.node()), problem));
  } else if (count.values()[0] != 0) {
    throw InputError("it {}", problem);
  }
}

}  // namespace

void check_range(const Call& call, const Tensor& indices, Range allowed) {
  check_from(call, indices, allowed, allowed.begin);
}

Tensor checked_indices(const Call& call, const Tensor& indices, int64_t extent) {
  const Program& program = call.builder().program();
  const bool may_be_padded =
      !indices.is_constant() && (program.reads(field::tokens) || program.reads(field::mask) ||
                                 program.reads(field::captions));
  check_from(call, indices, {0, extent}, may_be_padded ? -largest_exact_integer : 0);
  return indices;
}

}  // namespace convoy::aten
