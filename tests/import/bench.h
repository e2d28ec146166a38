// A program under construction, which tests can feed and run.
#pragma once

#include "convoy/base/lists.h"
#include "convoy/engine/cpu.h"
#include "convoy/ops/update_rules.h"
#include "import/tensor.h"
#include "support/catch.h"
#include "support/guarded_run.h"

namespace convoy::aten {

using Floats = std::vector<float>;

/// Holds first, first + 1 and so on.
inline Tensor counting(const Shape& shape, double first = 0, Scalar scalar = Scalar::real) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = first++;
  return {shape, values, scalar};
}

inline Floats floats_of(const Tensor& constant) {
  return {constant.values().begin(), constant.values().end()};
}

struct Bench {
  explicit Bench(Mode mode = Mode::train, int64_t micro_batch = 2, int64_t slots = 1)
      : graph{.slots = slots, .micro_batch = micro_batch}, builder(graph, mode, 0) {
    builder.use.optimizer = ops::blend(1, 1);
  }

  /// A feed that will hold the constant's elements in that order.
  Tensor fed(const Tensor& constant, const std::optional<Order>& given = {}) {
    const Order order = given.value_or(plain_order(constant.rank()));
    const Tensor stored = permute(constant, order);
    const ValueId feed = builder.program().feed(fmt::format("x{}", feeds.size()),
                                                {stored.rank() > 0 ? stored.shape() : Shape{1}});
    feeds[feed] = floats_of(stored);
    return {builder, feed, constant.shape(), order, constant.scalar()};
  }

  Floats run(const Tensor& x) { return run(x.value(builder)); }

  Floats run(ValueId result) {
    const Program& program = builder.program();
    GuardedRun guarded(program, make_cpu_engine(1));
    for (const auto& [feed, values] : feeds) guarded.set(feed, values);
    for (ValueId id = 0; id < std::ssize(program.values()); ++id) {
      if (program.values()[id].source != Value::Source::variable) continue;
      Floats values(program.type(id).elements());
      graph.variables[program.values()[id].index].initialise(values);
      guarded.set(id, values);
    }
    guarded.run();
    CHECK(guarded.guards_intact());
    return guarded.get(result);
  }

  std::vector<std::string> ops() {
    return transformed(builder.program().nodes(), [](const Node& node) { return node.op->name(); });
  }

  Graph graph;
  Builder builder;
  std::map<ValueId, Floats> feeds;
};

}  // namespace convoy::aten
