// A language model: it scores the next token at each place of a text.
#include "common/classes.h"
#include "convoy/graph/decoding.h"
#include "convoy/ops/tensor.h"

namespace convoy::tasks::language_model {
namespace {

TaskSpec read(TaskKeys& keys) {
  const ClassOptions checked(keys);
  return {.sequence_length = keys.integer("sequence_length", {1, 1e5}, 64),
          .carry_state = keys.flag("carry_state", false),
          .data_keys = {"sequence_length", "carry_state"}};
}

ValueId add_scores(Builder& builder, TaskBuilder& task, ValueId tokens) {
  const NetworkSetting setting{
      .vocabulary = task.data.classes, .ends_in_softmax = true, .is_causal = true};
  const ValueId logits = task.run(builder, 0, tokens, setting).value;
  if (builder.type(logits).shape.size() != 3) {
    task.refuse_output(0,
                       "the network must end in scores at each position of the text, but it ends "
                       "in {}; keep the sequence, and end it with a dense layer",
                       format_sample_of(builder, logits));
  }
  require_scores(builder, task, logits, task.data.classes);
  return logits;
}

/// Whether each row is a prompt with its response. The data then says which tokens are targets.
bool has_prompts(const TaskBuilder& task) {
  return !task.data.extra.shape.empty();
}

/// As Builder::state_period.
int64_t state_period_of(TaskBuilder& task, Mode mode) {
  const bool carries_state = task.job.task.carry_state;
  if (has_prompts(task) && carries_state) {
    task.keys().fail_at("carry_state",
                        "the data holds prompts with responses, which do not continue each other; "
                        "remove carry_state");
  }
  if (carries_state && task.job.has_module()) {
    task.keys().fail_at("carry_state", "a module keeps no state between steps; remove carry_state");
  }
  if (has_prompts(task)) return 0;
  // An evaluation is one long stream in each row. In training, each epoch starts them afresh.
  if (mode == Mode::eval) return INT64_MAX;
  return carries_state ? task.data.rows / task.job.train.batch : 0;
}

/// The rows of the smallest table that the tokens look up. A module may also have one of positions.
int64_t fewest_embedded(const Program& program, ValueId tokens) {
  std::vector<bool> follows_tokens(program.values().size());
  follows_tokens[tokens] = true;
  int64_t rows = INT64_MAX;
  for (const Node& node : program.nodes()) {
    if (std::ranges::none_of(node.inputs, [&](ValueId x) { return follows_tokens[x]; })) continue;
    for (const ValueId output : node.outputs) follows_tokens[output] = true;
    if (node.op->name() == "embedding") rows = std::min(rows, program.type(node.inputs[1]).rows());
  }
  return rows;
}

void build(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  builder.state_period = state_period_of(task, mode);
  const int64_t length = task.job.task.sequence_length;
  builder.program().begin_layer("input");
  const ValueId windows = builder.feed({field::tokens, {length + 1}, DType::i32});
  const ValueId tokens = builder.apply(ops::slice(1, {0, length}), {windows});
  const ValueId next = has_prompts(task) ? builder.feed({field::targets, {length}, DType::i32})
                                         : builder.apply(ops::slice(1, {1, length + 1}), {windows});
  const ValueId logits = add_scores(builder, task, tokens);
  const ValueId loss = add_cross_entropy(builder, task, logits, next, "samples");
  // Only the whole batch tells how many tokens its responses have.
  if (has_prompts(task)) builder.phase().divisor = task.graph.find_variable("samples");
  task.label_limit = std::min(task.label_limit, fewest_embedded(builder.program(), windows));
  task.graph.scoring.perplexity = ClassOptions(task.keys()).label_smoothing == 0;
  task.finish(builder, loss, static_cast<double>(length));
}

ValueId score_window(TaskBuilder& task, Builder& builder) {
  const ValueId window = builder.feed({field::tokens, {task.job.task.sequence_length}, DType::i32});
  return add_scores(builder, task, window);
}

/// A module reads the whole window again. It is causal, so the padding after the text does no harm.
void sample_from_window(TaskBuilder& task, Builder& builder) {
  builder.decoding.reset();
  const ValueId scores = score_window(task, builder);
  const ValueId last = builder.feed({last_position_feed, {}, DType::i32});
  builder.program().output(output::scores, builder.apply(ops::index_select(1), {scores, last}));
}

/// A program that takes several tokens only fills the caches.
void sample(TaskBuilder& task, Builder& builder) {
  if (task.job.has_module()) return sample_from_window(task, builder);
  const int64_t length = builder.decoding.value().tokens;
  builder.state_period = INT64_MAX;
  const ValueId scores =
      add_scores(builder, task, builder.feed({field::tokens, {length}, DType::i32}));
  if (length == 1) builder.program().output(output::scores, scores);
}

}  // namespace

TaskType type() {
  return {.keys = {"sequence_length", "carry_state", "label_smoothing"},
          .read = read,
          .build = build,
          .sample = sample,
          .score_text = score_window};
}

}  // namespace convoy::tasks::language_model
