#include "convoy/runtime/variables.h"

#include <algorithm>

#include "convoy/kernels/elementwise.h"
#include "updater.h"

namespace convoy {
namespace {

/// from[n, a, b] to to[n, b, a].
void transpose(std::span<const float> from, float* to, int64_t a, int64_t b) {
  for (int64_t start = 0; start < std::ssize(from); start += a * b) {
    for (int64_t i = 0; i < a; ++i) {
      for (int64_t j = 0; j < b; ++j) to[start + j * a + i] = from[start + i * b + j];
    }
  }
}

/// 1 for anything but a filter.
int64_t taps_of(const Shape& shape) {
  return shape.size() > 2 ? element_count(shape) / (shape.front() * shape.back()) : 1;
}

std::vector<const Bucket*> all_buckets(const Plan& plan) {
  std::vector<const Bucket*> buckets;
  for (const PhasePlan& phase : plan.phases) {
    for (const Bucket& bucket : phase.buckets) buckets.push_back(&bucket);
  }
  return buckets;
}

}  // namespace

VariableStore::VariableStore(const Rank& rank) : rank_(rank) {
  const Plan& plan = rank.plan;
  int64_t largest = 0;
  for (const Range variable : plan.flat.variables) largest = std::max(largest, variable.size());
  stored_.resize(largest);
  native_.resize(largest);

  const int64_t scratch = plan.lanes[0].first_sums;
  for (const int64_t state : plan.state) {
    std::vector<Command> copies;
    for (const Bucket* bucket : all_buckets(plan)) {
      const kernels::CopyColumns copy{.x = rank.floats(state, bucket->state_position),
                                      .y = rank.floats(scratch, bucket->own_floats().begin)};
      copies.emplace_back(map_command(copy, 1, bucket->own_floats().size()));
    }
    state_copies_.push_back(&rank.engine.prepare(copies));
  }
  for (const PhasePlan& phase : plan.phases) {
    gatherers_.emplace_back(rank, phase, scratch, chunk_floats, Range{0, plan.flat.chunks});
  }
}

VariableStore::~VariableStore() = default;

void VariableStore::initialise(const std::function<bool(const Variable&)>& is_wanted) {
  for (VariableId id = 0; id < std::ssize(graph().variables); ++id) {
    const Variable& variable = graph().variables[id];
    if (!variable.initialise || (is_wanted && !is_wanted(variable))) continue;
    const std::span<float> values = buffer_for(id);
    variable.initialise(values);
    write(id, values);
  }
}

std::span<float> VariableStore::buffer_for(VariableId id) {
  return std::span(stored_).first(rank_.plan.flat.variables.at(id).size());
}

std::span<const float> VariableStore::download(VariableId id, int64_t array) {
  const Range flat = rank_.plan.flat.variables.at(id);
  rank_.engine.download(0, native_.data(), rank_.bytes(array, flat.begin),
                        flat.size() * size_of(DType::f32));
  const Shape& shape = graph().variables[id].shape;
  transpose(std::span(native_).first(flat.size()), stored_.data(), taps_of(shape), shape.back());
  return buffer_for(id);
}

/// `array` holds just the positions `held` of the flat layout.
void VariableStore::upload(VariableId id, std::span<const float> values, int64_t array,
                           Range held) {
  const Range flat = rank_.plan.flat.variables.at(id);
  ensure(std::ssize(values) == flat.size(), "the values fill their variable");
  const Range part = intersect(flat, held);
  if (part.empty()) return;
  const Shape& shape = graph().variables[id].shape;
  transpose(values, native_.data(), shape.back(), taps_of(shape));
  rank_.engine.upload(0, rank_.bytes(array, part.begin - held.begin),
                      native_.data() + (part.begin - flat.begin),
                      part.size() * size_of(DType::f32));
  rank_.engine.wait();
}

std::span<const float> VariableStore::read(VariableId id) {
  return download(id, rank_.plan.variables);
}

void VariableStore::write(VariableId id, std::span<const float> values) {
  upload(id, values, rank_.plan.variables,
         {0, rank_.plan.flat.variable_bytes / size_of(DType::f32)});
}

void VariableStore::write_state(VariableId id, size_t state, std::span<const float> values) {
  for (const Bucket* bucket : all_buckets(rank_.plan)) {
    const int64_t share = rank_.plan.state.at(state) + bucket->state_position * size_of(DType::f32);
    upload(id, values, share, bucket->own_floats());
  }
}

void VariableStore::visit_state(const Visitor& visit) {
  for (size_t state = 0; state < state_copies_.size(); ++state) {
    rank_.engine.enqueue(exchange_stream, *state_copies_[state]);
    for (const Gatherer& gatherer : gatherers_) gatherer.enqueue();
    rank_.engine.wait();
    for (VariableId id = 0; rank_.is_first() && id < std::ssize(graph().variables); ++id) {
      const Variable& variable = graph().variables[id];
      if (state >= variable.state_names().size()) continue;
      visit(variable, state, download(id, rank_.plan.lanes[0].first_sums));
    }
  }
}

}  // namespace convoy
