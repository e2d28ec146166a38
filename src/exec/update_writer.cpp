#include <utility>

#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/gradient_norm.h"
#include "convoy/kernels/loss_scale.h"
#include "convoy/kernels/update.h"
#include "updater.h"

namespace convoy {
namespace {

constexpr int64_t norm_width = norm_floats_per_chunk;
static_assert(chunk_floats == kernels::SumSquares::rows * norm_width);

template <class Half>
Command round_to(const float* from, std::byte* to, int64_t count) {
  return map_command(kernels::Round<Half>{from, reinterpret_cast<Half*>(to)}, 1, count);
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

std::vector<Command> roundings_of(const Rank& rank, Range floats) {
  std::vector<Command> commands;
  for (const RoundedRun& run : rank.plan.rounded) {
    const Range part = intersect(run.floats, floats);
    if (part.empty()) continue;
    const auto round = run.type == DType::bf16 ? round_to<kernels::Bf16> : round_to<kernels::Fp16>;
    commands.push_back(round(rank.floats(rank.plan.variables, part.begin),
                             rank.bytes(run.offset_of(part.begin)), part.size()));
    commands.back().label = "the rounding of the weights";
  }
  return commands;
}

std::string UpdateWriter::Group::label() const {
  return fmt::format("the update of {}{}", first->name,
                     last == first ? "" : fmt::format(" to {}", last->name));
}

std::vector<UpdateWriter::Group> UpdateWriter::groups_of(const std::vector<VariableId>& ids) const {
  const std::vector<Range>& flat = rank_.plan.flat.variables;
  std::map<int64_t, VariableId> by_position;
  for (VariableId id = 0; id < std::ssize(flat); ++id) {
    if (!flat[id].empty()) by_position[flat[id].begin] = id;
  }
  const auto way_of = [](const Group& group) {
    return std::tuple(group.rule->key(), group.first->lr_scale, group.first->is_weight(),
                      group.to_source);
  };
  std::vector<Group> groups;
  bool follows_group = false;
  for (const auto& [position, id] : by_position) {
    const bool is_wanted = is_among(id, ids);
    const bool may_join = std::exchange(follows_group, is_wanted);
    if (!is_wanted) continue;
    const Variable& variable = rank_.graph.variables[id];
    const Group own{flat[id], &variable, &variable,
                    (phase_.rules.contains(id) ? phase_.rules.at(id) : variable.rule).get(),
                    variable.source != no_variable ? flat[variable.source].begin - position : 0};
    if (may_join && way_of(groups.back()) == way_of(own)) {
      groups.back().floats.end = own.floats.end;
      groups.back().last = &variable;
    } else {
      groups.push_back(own);
    }
  }
  return groups;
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
    const kernels::SumSquares squares{
        total_at(chunks.begin * chunk_floats), norm_width,
        rank_.floats(plan_.chunk_squares, (chunks.begin - norm_chunks().begin) * norm_width)};
    commands.emplace_back(
        map_command(squares, chunks.size(), norm_width, kernels::SumSquares::rows));
  }
  return commands;
}

std::vector<Command> UpdateWriter::part_sums() const {
  using Span = kernels::SumSpans::Span;
  static_assert(sizeof(Span) == 3 * sizeof(int64_t));
  const auto spans = transformed(plan_.norm_parts, [&](const NormPart& part) {
    return Span{part.chunks.begin - norm_chunks().begin, part.chunks.size(), part.row};
  });
  if (spans.empty()) return {};
  std::byte* table = rank_.bytes(plan_.part_table);
  rank_.engine.upload(exchange_stream, table, spans.data(),
                      checked_mul(std::ssize(spans), sizeof(Span)));
  rank_.engine.wait();
  const kernels::SumSpans sums{reinterpret_cast<const Span*>(table),
                               rank_.floats(plan_.chunk_squares), part_row(0), norm_width};
  return {map_command(sums, std::ssize(spans), norm_width,
                      ceil_div(norm_chunks().size(), std::ssize(spans)))};
}

std::vector<Command> UpdateWriter::scale_commands() const {
  std::vector<Command> commands;
  if (phase_.divisor != no_variable) {
    commands.emplace_back(
        map_command(kernels::DivideGradients{rank_.floats(plan_.divisor), scalars()}, 1, 1));
  }
  if (!phase_.needs_norm()) return commands;
  float* total = part_row(plan_.norm_rows);
  const kernels::SumRows sum{part_row(0), plan_.norm_rows, total, norm_width};
  commands.emplace_back(map_command(sum, 1, norm_width, plan_.norm_rows));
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

std::vector<Command> UpdateWriter::updates_in(const std::vector<Group>& groups,
                                              const Bucket& bucket, const StateRun& run) const {
  const Plan& plan = rank_.plan;
  const Range own = bucket.own_floats();
  std::vector<Command> commands;
  for (const Group& group : groups) {
    const Range part = intersect(group.floats, run.floats);
    if (part.empty()) continue;
    UpdateBuffers buffers{.count = part.size(),
                          .values = rank_.floats(plan.variables, part.begin),
                          .totals = rank_.floats(bucket.totals, part.begin - own.begin),
                          .scalars = group.first->is_weight() ? scalars() : nullptr,
                          .lr_scale = group.first->lr_scale};
    for (size_t i = 0; i < group.rule->state_names().size(); ++i) {
      const int64_t array = run.is_streamed ? plan.state.windows[i] : plan.state.offset_of(run, i);
      buffers.state.push_back(rank_.floats(array, part.begin - run.floats.begin));
    }
    commands.emplace_back(group.rule->lower(buffers)).label = group.label();
  }
  return commands;
}

Routine UpdateWriter::updates() const {
  const StatePlan& state = rank_.plan.state;
  const std::vector<Group> groups = groups_of(phase_.moved());
  Routine routine(rank_);
  for (const Bucket& bucket : plan_.buckets) {
    for (const StateRun& run : state.runs_of(bucket)) {
      const size_t streamed = run.is_streamed ? state.windows.size() : 0;
      const int64_t bytes = byte_count({run.floats.size()}, DType::f32);
      for (size_t i = 0; i < streamed; ++i) {
        routine.add_upload(rank_.bytes(state.windows[i]),
                           rank_.host->bytes(state.offset_of(run, i)), bytes);
      }
      routine.add(updates_in(groups, bucket, run));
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
  for (const Group& group : groups_of(phase_.averages)) {
    float* values = rank_.floats(rank_.plan.variables, group.floats.begin);
    const UpdateBuffers buffers{.count = group.floats.size(),
                                .values = values,
                                .totals = values + group.to_source,
                                .scalars = scalars()};
    commands.emplace_back(group.rule->lower(buffers)).label = group.label();
  }
  return commands;
}

}  // namespace convoy
