#include "update_writer.h"

#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/loss_scale.h"
#include "convoy/kernels/update.h"

namespace convoy {
namespace {

constexpr int64_t norm_width = norm_floats_per_chunk;
static_assert(chunk_floats == kernels::rows_per_chunk * norm_width);

Command sum_norm_rows(const float* rows, int64_t count, float* total) {
  return map_command(kernels::SumRows{rows, count, norm_width, 0, total, norm_width, 1}, 1,
                     norm_width, count);
}

}  // namespace

std::vector<Command> commands_of(const Rank& rank, const std::vector<Addition>& additions) {
  std::vector<Command> commands;
  for (const Addition& addition : additions) {
    float* into = rank.floats(addition.into);
    commands.emplace_back(map_command(kernels::Add<float>{into, rank.floats(addition.from), into},
                                      1, addition.count));
  }
  return commands;
}

kernels::UpdateScalars* UpdateWriter::scalars() const {
  return reinterpret_cast<kernels::UpdateScalars*>(rank_.bytes(plan_.scalars));
}

float* UpdateWriter::part_row(int64_t row) const {
  return rank_.floats(plan_.part_squares, row * norm_width);
}

Range UpdateWriter::norm_chunks() const {
  return phase_.needs_norm() ? plan_.parameter_chunks : Range();
}

Range UpdateWriter::divisor_chunk() const {
  if (phase_.divisor == no_variable) return {};
  const Range floats = rank_.plan.flat.variables[phase_.divisor];
  return {floats.begin / chunk_floats, ceil_div(floats.end, chunk_floats)};
}

std::vector<Command> UpdateWriter::scale_terms() const {
  std::vector<Command> commands;
  for (const Bucket& bucket : plan_.buckets) {
    const auto total_at = [&](int64_t position) {
      return rank_.floats(bucket.totals, position - bucket.own_floats().begin);
    };
    if (!intersect(bucket.own_chunks, divisor_chunk()).empty()) {
      const kernels::CopyColumns copy{
          .x = total_at(rank_.plan.flat.variables[phase_.divisor].begin),
          .y = rank_.floats(plan_.divisor)};
      commands.emplace_back(map_command(copy, 1, 1));
    }
    const Range chunks = intersect(bucket.own_chunks, norm_chunks());
    if (chunks.empty()) continue;
    const kernels::SumChunks<kernels::Squares> squares{
        .terms = {total_at(chunks.begin * chunk_floats)},
        .rows = chunks.size() * kernels::rows_per_chunk,
        .columns = norm_width,
        .partials =
            rank_.floats(plan_.chunk_squares, (chunks.begin - norm_chunks().begin) * norm_width)};
    commands.emplace_back(map_command(squares, chunks.size(), norm_width, kernels::rows_per_chunk));
  }
  return commands;
}

std::vector<Command> UpdateWriter::part_sums() const {
  std::vector<Command> commands;
  for (const NormPart& part : plan_.norm_parts) {
    const int64_t first = (part.chunks.begin - norm_chunks().begin) * norm_width;
    commands.push_back(sum_norm_rows(rank_.floats(plan_.chunk_squares, first), part.chunks.size(),
                                     part_row(part.row)));
  }
  return commands;
}

std::vector<Command> UpdateWriter::scale_commands() const {
  std::vector<Command> commands;
  if (phase_.divisor != no_variable) {
    commands.emplace_back(
        map_command(kernels::DivideGradients{rank_.floats(plan_.divisor), scalars()}, 1, 1));
  }
  if (!phase_.needs_norm()) return commands;
  float* total = part_row(plan_.norm_rows);
  commands.push_back(sum_norm_rows(part_row(0), plan_.norm_rows, total));
  if (phase_.scales_loss()) {
    const LossScaling& scaling = phase_.loss_scaling;
    auto* state = reinterpret_cast<kernels::LossScale*>(
        rank_.bytes(rank_.plan.variables, rank_.plan.flat.variables[scaling.variable].begin));
    commands.emplace_back(
        map_command(kernels::AdjustLossScale{total, norm_width, scaling.one_minus_beta1,
                                             scaling.one_minus_beta2, state, scalars()},
                    1, 1));
  }
  if (phase_.max_gradient_norm > 0) {
    commands.emplace_back(map_command(
        kernels::ClipScale{total, norm_width, phase_.max_gradient_norm, scalars()}, 1, 1));
  }
  return commands;
}

Routine UpdateWriter::scale() const {
  Routine routine(rank_);
  if (!rank_.host || rank_.host->plan.flat.variable_bytes == 0) {
    routine.add(scale_commands());
    return routine;
  }
  const UpdateWriter host(*rank_.host, index_);
  const auto bytes_at = [](void* start) { return static_cast<std::byte*>(start); };
  for (const NormPart& part : host.plan_.norm_parts) {
    routine.add_upload(bytes_at(part_row(part.row)), bytes_at(host.part_row(part.row)),
                       byte_count({norm_width}, DType::f32));
  }
  routine.add(scale_commands());
  routine.add_download(bytes_at(host.scalars()), bytes_at(scalars()),
                       sizeof(kernels::UpdateScalars));
  return routine;
}

std::vector<Command> UpdateWriter::updates_in(const Bucket& bucket, const StateRun& run) const {
  const Plan& plan = rank_.plan;
  const Range own = bucket.own_floats();
  std::vector<Command> commands;
  for (const VariableId id : phase_.moved()) {
    const Range part = intersect(plan.flat.variables[id], run.floats);
    if (part.empty()) continue;
    const Variable& variable = rank_.graph.variables[id];
    UpdateBuffers buffers{.count = part.size(),
                          .values = rank_.floats(plan.variables, part.begin),
                          .totals = rank_.floats(bucket.totals, part.begin - own.begin),
                          .scalars = variable.is_weight() ? scalars() : nullptr,
                          .lr_scale = variable.lr_scale};
    for (size_t i = 0; i < variable.state_names().size(); ++i) {
      const int64_t array = run.is_streamed ? plan.state.windows[i] : plan.state.offset_of(run, i);
      buffers.state.push_back(rank_.floats(array, part.begin - run.floats.begin));
    }
    const UpdateRule& rule = phase_.rules.contains(id) ? *phase_.rules.at(id) : *variable.rule;
    commands.emplace_back(rule.lower(buffers)).label = "the update of " + variable.name;
  }
  return commands;
}

Routine UpdateWriter::updates() const {
  const StatePlan& state = rank_.plan.state;
  Routine routine(rank_);
  for (const Bucket& bucket : plan_.buckets) {
    for (const StateRun& run : state.runs_of(bucket)) {
      const size_t streamed = run.is_streamed ? state.windows.size() : 0;
      const int64_t bytes = byte_count({run.floats.size()}, DType::f32);
      for (size_t i = 0; i < streamed; ++i) {
        routine.add_upload(rank_.bytes(state.windows[i]),
                           rank_.host->bytes(state.offset_of(run, i)), bytes);
      }
      routine.add(updates_in(bucket, run));
      for (size_t i = 0; i < streamed; ++i) {
        routine.add_download(rank_.host->bytes(state.offset_of(run, i)),
                             rank_.bytes(state.windows[i]), bytes);
      }
    }
  }
  return routine;
}

std::vector<Command> UpdateWriter::averages() const {
  std::vector<Command> commands;
  const std::vector<Range>& flat = rank_.plan.flat.variables;
  for (const VariableId id : phase_.averages) {
    if (flat[id].empty()) continue;
    const Variable& average = rank_.graph.variables[id];
    const UpdateBuffers buffers{
        .count = flat[id].size(),
        .values = rank_.floats(rank_.plan.variables, flat[id].begin),
        .totals = rank_.floats(rank_.plan.variables, flat[average.source].begin),
        .scalars = scalars()};
    commands.emplace_back(average.rule->lower(buffers)).label = "the update of " + average.name;
  }
  return commands;
}

}  // namespace convoy
