#include "convoy/exec/variables.h"

#include <algorithm>

#include "convoy/kernels/elementwise.h"
#include "updater.h"

namespace convoy {
namespace {

constexpr int64_t no_more_state = -1;

/// Copies from[n, a, b] to to[n, b, a].
void transpose(std::span<const float> from, float* to, int64_t a, int64_t b) {
  for (int64_t row = 0; row < std::ssize(from) / a; ++row) {
    const float* first = &from[row / b * a * b + row % b];
    for (int64_t i = 0; i < a; ++i) to[row * a + i] = first[i * b];
  }
}

std::vector<StateRun> all_state_runs(const Plan& plan) {
  std::vector<StateRun> runs;
  for (const PhasePlan& phase : plan.phases) {
    for (const Bucket& bucket : phase.buckets) append(runs, plan.state.runs_of(bucket));
  }
  return runs;
}

void upload(const Rank& memory, int64_t array, int64_t position, std::span<const float> values) {
  memory.engine.upload(exchange_stream, memory.bytes(array, position), values.data(),
                       static_cast<int64_t>(values.size_bytes()));
  memory.engine.wait();
}

/// A variable in 16 bits passes between the host and its arena in pieces of so many elements.
constexpr int64_t half_piece_elements = 1 << 19;

bool has_half_variables(const Graph& graph) {
  return std::ranges::any_of(graph.variables,
                             [](const Variable& variable) { return is_half(variable.dtype); });
}

std::byte* half_address(const Rank& home, VariableId id) {
  return home.bytes(home.plan.variables, home.plan.flat.half_variables[id].begin);
}

template <kernels::Half T>
void upload_rounded(const Rank& home, VariableId id, std::span<const float> values) {
  std::vector<T> piece(std::min(half_piece_elements, std::ssize(values)));
  for (size_t first = 0; first < values.size(); first += piece.size()) {
    const size_t count = std::min(piece.size(), values.size() - first);
    for (size_t i = 0; i < count; ++i) kernels::store(&piece[i], values[first + i]);
    home.engine.upload(exchange_stream, half_address(home, id) + first * sizeof(T), piece.data(),
                       static_cast<int64_t>(count * sizeof(T)));
    home.engine.wait();
  }
}

template <kernels::Half T>
void download_widened(const Rank& home, VariableId id, std::span<float> values) {
  std::vector<T> piece(std::min(half_piece_elements, std::ssize(values)));
  for (size_t first = 0; first < values.size(); first += piece.size()) {
    const size_t count = std::min(piece.size(), values.size() - first);
    home.engine.download(exchange_stream, piece.data(), half_address(home, id) + first * sizeof(T),
                         static_cast<int64_t>(count * sizeof(T)));
    for (size_t i = 0; i < count; ++i) values[first + i] = kernels::load<float>(&piece[i]);
  }
}

/// The most elements that any variable in an arena has, or any filter that files reorder.
int64_t largest_size(const Graph& graph, bool filters_only) {
  int64_t largest = 0;
  for (const Variable& variable : graph.variables) {
    if (variable.is_mapped() || (filters_only && variable.taps() == 1)) continue;
    largest = std::max(largest, element_count(variable.shape));
  }
  return largest;
}

}  // namespace

/// Brings all ranks' shares of an array of optimizer state together, in a memory's first sums.
struct VariableStore::StateCollector {
  explicit StateCollector(const Rank& memory) : rank(memory) {
    const Plan& plan = rank.plan;
    const int64_t scratch = plan.lanes[0].first_sums;
    for (size_t array = 0; array < plan.state.resident.size(); ++array) {
      Routine& routine = copies.emplace_back(rank);
      for (const StateRun& run : all_state_runs(plan)) add_copies(routine, run, array);
    }
    for (const PhasePlan& phase : plan.phases) {
      gatherers.emplace_back(rank, phase.buckets, scratch, chunk_floats,
                             Range{0, plan.flat.chunks});
    }
  }

  /// Variable by variable, since the padding in the sums must stay zero.
  void add_copies(Routine& routine, const StateRun& run, size_t array) const {
    const int64_t offset = rank.plan.state.offset_of(run, array);
    const int64_t scratch = rank.plan.lanes[0].first_sums;
    std::vector<Command> commands;
    for (const Range variable : rank.plan.flat.variables) {
      const Range part = intersect(variable, run.floats);
      if (part.empty()) continue;
      const int64_t skipped = part.begin - run.floats.begin;
      if (run.is_streamed) {
        routine.add_upload(rank.bytes(scratch, part.begin), rank.host->bytes(offset, skipped),
                           byte_count({part.size()}, DType::f32));
        continue;
      }
      const kernels::CopyColumns copy{.x = rank.floats(offset, skipped),
                                      .y = rank.floats(scratch, part.begin)};
      commands.emplace_back(map_command(copy, 1, part.size()));
    }
    routine.add(commands);
  }

  void collect(size_t state) const {
    copies[state].run(exchange_stream);
    ExchangeClock off;
    for (const Gatherer& gatherer : gatherers) gatherer.enqueue(off);
    rank.engine.wait();
  }

  const Rank& rank;
  std::vector<Routine> copies;      // one per array
  std::vector<Gatherer> gatherers;  // one per phase
};

VariableStore::VariableStore(const Rank& rank)
    : rank_(rank),
      stored_(largest_size(rank.graph, false)),
      native_(largest_size(rank.graph, true)) {
  collectors_.emplace_back(rank);
  if (rank.host) collectors_.emplace_back(*rank.host);
  for (const Range floats : rank.plan.flat.variables) {
    const std::vector<Command> commands = roundings_of(rank, floats);
    roundings_.push_back(commands.empty() ? nullptr : &rank.engine.prepare(commands));
  }
}

int64_t VariableStore::host_bytes(const Graph& graph) {
  const int64_t floats = checked_add(largest_size(graph, false), largest_size(graph, true));
  return byte_count({floats}, DType::f32) +
         (has_half_variables(graph) ? byte_count({half_piece_elements}, DType::bf16) : 0);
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

const Rank& VariableStore::home_of(VariableId id) const {
  ensure(!graph().variables.at(id).is_mapped(),
         "the store is asked only for variables in an arena");
  return rank_.memory(graph().variables.at(id).is_on_host());
}

std::span<float> VariableStore::buffer_for(VariableId id) {
  return std::span(stored_).first(element_count(graph().variables.at(id).shape));
}

std::span<const float> VariableStore::download(VariableId id, int64_t array) {
  const Rank& home = home_of(id);
  const Variable& variable = graph().variables[id];
  const bool is_reordered = variable.taps() > 1;
  const std::span<float> fetched =
      std::span(is_reordered ? native_ : stored_).first(element_count(variable.shape));
  if (variable.dtype == DType::bf16) {
    download_widened<kernels::Bf16>(home, id, fetched);
  } else if (variable.dtype == DType::f16) {
    download_widened<kernels::Fp16>(home, id, fetched);
  } else {
    home.engine.download(exchange_stream, fetched.data(),
                         home.bytes(array, home.plan.flat.variables[id].begin), variable.bytes());
  }
  if (is_reordered) transpose(fetched, stored_.data(), variable.taps(), variable.shape.back());
  return buffer_for(id);
}

std::span<const float> VariableStore::in_native_order(VariableId id,
                                                      std::span<const float> values) {
  const Variable& variable = graph().variables.at(id);
  ensure(std::ssize(values) == element_count(variable.shape), "the values fill their variable");
  if (variable.taps() == 1) return values;
  transpose(values, native_.data(), variable.shape.back(), variable.taps());
  return std::span(native_).first(values.size());
}

std::span<const float> VariableStore::read(VariableId id) {
  return download(id, home_of(id).plan.variables);
}

void VariableStore::write(VariableId id, std::span<const float> values) {
  const Rank& home = home_of(id);
  values = in_native_order(id, values);
  const DType type = graph().variables[id].dtype;
  if (type == DType::bf16) return upload_rounded<kernels::Bf16>(home, id, values);
  if (type == DType::f16) return upload_rounded<kernels::Fp16>(home, id, values);
  upload(home, home.plan.variables, home.plan.flat.variables[id].begin, values);
  if (roundings_[id] == nullptr) return;
  rank_.engine.enqueue(exchange_stream, *roundings_[id]);
  rank_.engine.wait();
}

void VariableStore::write_state(VariableId id, size_t state, std::span<const float> values) {
  const Rank& home = home_of(id);
  const Range flat = home.plan.flat.variables[id];
  values = in_native_order(id, values);
  for (const StateRun& run : all_state_runs(home.plan)) {
    const Range part = intersect(flat, run.floats);
    if (part.empty()) continue;
    upload(home.memory(run.is_streamed), home.plan.state.offset_of(run, state),
           part.begin - run.floats.begin, values.subspan(part.begin - flat.begin, part.size()));
  }
}

void VariableStore::clear() {
  for (VariableId id = 0; id < std::ssize(graph().variables); ++id) {
    const std::span<float> zeros = buffer_for(id);
    std::ranges::fill(zeros, 0.0F);
    write(id, zeros);
    for (size_t state = 0; state < graph().variables[id].state_names().size(); ++state) {
      write_state(id, state, zeros);
    }
  }
}

/// The others wait here, in MPI, while the first rank writes. A wait for a GPU would time out.
bool VariableStore::collect_as_first_rank_asks(int64_t state) {
  rank_.ranks.broadcast(&state, sizeof state);
  if (state == no_more_state) return false;
  for (const StateCollector& collector : collectors_) collector.collect(state);
  return true;
}

void VariableStore::serve_state() {
  while (collect_as_first_rank_asks(no_more_state)) {
  }
}

void VariableStore::release_servers() {
  collect_as_first_rank_asks(no_more_state);
}

void VariableStore::visit_state(const Visitor& visit) {
  for (size_t state = 0; state < rank_.plan.state.resident.size(); ++state) {
    collect_as_first_rank_asks(static_cast<int64_t>(state));
    for (VariableId id = 0; id < std::ssize(graph().variables); ++id) {
      const Variable& variable = graph().variables[id];
      if (state >= variable.state_names().size()) continue;
      visit(variable, state, download(id, home_of(id).plan.lanes[0].first_sums));
    }
  }
}

}  // namespace convoy
