// The classification task: images in, cross-entropy out.
#include "convoy/model/model.h"

#include "convoy/job/section.h"
#include "convoy/model/builder.h"
#include "convoy/model/images.h"
#include "convoy/ops/ops.h"
#include "optimizer.h"

namespace convoy {
namespace {

void check_logits(const Shape& logits, const DataShape& data, LayerSpec& last) {
  const Section layer(last.table, cat("layer '", last.name, "' (", last.type, ')'));
  if (logits.size() != 2) {
    layer.fail(cat("the network must end in one score per class, but it ends in ",
                   format_shape({logits.begin() + 1, logits.end()}),
                   "; add flatten or global_avg_pool, and a dense layer"));
  }
  const int64_t needed = std::max<int64_t>(data.classes, 2);
  if (logits[1] < needed) {
    layer.fail(cat("the network ends in ", count_of(logits[1], "score"), ", but there are ", needed,
                   " classes; end it with a dense layer of units = ", needed));
  }
}

ValueId add_metric(Builder& builder, const char* name, ValueId per_sample) {
  const ValueId sum = builder.program().apply(ops::sum_rows(), {per_sample});
  builder.program().contribute(
      builder.declare({name, {1}, Variable::Role::metric, {}, ops::blend(0, 1)}), sum);
  return sum;
}

/// Returns the number of scores.
int64_t add_classifier(Builder& builder, JobSpec& job, const DataShape& data) {
  Program& program = builder.program();
  const ValueId logits = add_network(builder, job.network, add_images(builder, job, data));
  check_logits(program.type(logits).shape, data, job.network.layers.back());

  ops::fuse(program);

  program.begin_layer("loss");
  const ValueId labels = program.feed(Feed::labels, {{job.train.micro_batch}, DType::i32});
  const ValueIds scores = program.apply_all(ops::cross_entropy(), {logits, labels});
  const ValueId loss = add_metric(builder, "loss", scores[0]);
  add_metric(builder, "accuracy", scores[2]);
  add_metric(builder, "samples", scores[3]);
  if (builder.is_training()) {
    // What is minimised is the mean over the global batch.
    const float weight = 1.0F / static_cast<float>(job.train.batch);
    builder.add_gradients(loss, program.apply(ops::fill({1}, weight), {}));
  }
  return program.type(logits).columns();
}

}  // namespace

Model build_model(JobSpec& job, const DataShape& data) {
  ensure(job.optimizer.schedule_steps > 0, "the schedule's length is known");
  Model model;
  Graph& graph = model.graph;
  graph.slots = job.train.slots();
  graph.micro_batch = job.train.micro_batch;
  graph.max_gradient_norm = static_cast<float>(job.optimizer.clip_norm);
  graph.scalars_at = [spec = job.optimizer](int64_t step) { return update_scalars(spec, step); };

  for (const Mode mode : {Mode::train, Mode::eval}) {
    Builder builder(graph, mode, job.train.seed, make_optimizer(job.optimizer));
    model.classes = add_classifier(builder, job, data);
  }
  if (graph.parameter_count() == 0) {
    Section(job.network.layers.back().table, "[networks.model]")
        .fail("the network has nothing to train; add a conv or dense layer");
  }
  return model;
}

}  // namespace convoy
