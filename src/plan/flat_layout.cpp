#include <algorithm>

#include "convoy/base/error.h"
#include "steps.h"

namespace convoy {
namespace {

constexpr int64_t no_section = -1;

/// The sum of the first and the last phase that contribute to each variable. In that order, what
/// two neighbouring phases share lies between what is their own.
std::vector<int64_t> find_sections(const Graph& graph) {
  std::vector<int64_t> firsts(graph.variables.size(), no_section);
  std::vector<int64_t> sections = firsts;
  for (int64_t phase = 0; phase < std::ssize(graph.phases); ++phase) {
    for (const Contribution& contribution : graph.phases[phase].program.contributions()) {
      int64_t& first = firsts.at(contribution.variable);
      if (first == no_section) first = phase;
      sections[contribution.variable] = first + phase;
    }
  }
  return sections;
}

/// Orders variables so that neighbours move alike, and one command can update them all: by their
/// rules, and averages as their sources lie. Parameters keep their order, which is the norm's.
void sort_by_rule(std::vector<size_t>& ids, const Graph& graph, const FlatLayout& flat) {
  std::ranges::stable_sort(ids, {}, [&](size_t id) {
    const Variable& variable = graph.variables[id];
    return std::pair(variable.rule ? variable.rule->key() : UpdateRule::Key(),
                     variable.source != no_variable ? flat.variables[variable.source].begin : 0);
  });
}

/// Widens `chunks` until they hold `floats`.
void cover(Range& chunks, Range floats) {
  if (floats.empty()) return;
  const Range own{floats.begin / chunk_floats, ceil_div(floats.end, chunk_floats)};
  chunks = chunks.empty() ? own
                          : Range{std::min(chunks.begin, own.begin), std::max(chunks.end, own.end)};
}

/// Places them from the float `end` on, and returns the new end.
int64_t place_half_variables(const Graph& graph, Residence::Kind memory, int64_t end,
                             FlatLayout& flat) {
  for (const Variable& variable : graph.variables) {
    Range& floats = flat.half_variables.emplace_back();
    if (variable.residence.kind != memory || !is_half(variable.dtype)) continue;
    ensure(!variable.rule || graph.phases.empty(), "training changes no variable in 16 bits");
    floats = {end, checked_add(end, ceil_div(element_count(variable.shape), 2))};
    end = round_up(floats.end, arena_alignment / sizeof(float));
  }
  return end;
}

}  // namespace

Range FlatLayout::floats_of(const Contribution& contribution, const Program& program) const {
  const Range whole = variables.at(contribution.variable);
  if (whole.empty()) return {};
  const int64_t first = whole.begin + contribution.first;
  return {first, first + program.type(contribution.value).elements()};
}

FlatLayout lay_out(const Graph& graph, bool on_host) {
  const std::vector<int64_t> sections = find_sections(graph);
  const auto memory = on_host ? Residence::Kind::host : Residence::Kind::device;
  FlatLayout flat;
  flat.variables.resize(sections.size());
  int64_t end = 0;
  const auto place = [&](int64_t section, bool parameters) {
    for (const bool is_large : {false, true}) {
      std::vector<size_t> ids;
      for (size_t id = 0; id < sections.size(); ++id) {
        const Variable& variable = graph.variables[id];
        if (sections[id] == section && variable.is_parameter() == parameters &&
            variable.residence.kind == memory && has_own_chunks(variable) == is_large &&
            !is_half(variable.dtype)) {
          ids.push_back(id);
        }
      }
      if (!parameters) sort_by_rule(ids, graph, flat);
      for (const size_t id : ids) {
        if (is_large) end = round_up(end, chunk_floats);
        flat.variables[id] = {end, checked_add(end, element_count(graph.variables[id].shape))};
        end = round_up(flat.variables[id].end, arena_alignment / sizeof(float));
      }
    }
  };
  for (int64_t section = 0; section < 2 * std::ssize(graph.phases); ++section) {
    // Statistics and small parameters come first, beside the first layers: the backward pass is
    // done with all of those last.
    for (const bool parameters : {false, true}) {
      place(section, parameters);
      end = round_up(end, chunk_floats);
    }
  }
  flat.chunks = end / chunk_floats;
  for (const bool parameters : {false, true}) place(no_section, parameters);
  end = place_half_variables(graph, memory, end, flat);
  flat.variable_bytes = byte_count({end}, DType::f32);
  return flat;
}

Range chunks_of(const Phase& phase, const Graph& graph, const FlatLayout& flat, bool parameters) {
  Range chunks;
  for (const VariableId id : phase.moved()) {
    if (!parameters || graph.variables[id].is_parameter()) cover(chunks, flat.variables[id]);
  }
  return chunks;
}

void cut_norm(const Phase& phase, const Graph& graph, const FlatLayout& flat, PhasePlan& plan) {
  if (!phase.needs_norm()) return;
  std::vector<NormPart> parts(1);
  for (const VariableId id : phase.moved()) {
    const Variable& variable = graph.variables[id];
    if (!variable.is_parameter()) continue;
    if (has_own_chunks(variable)) parts.push_back({.row = std::ssize(parts)});
    cover((has_own_chunks(variable) ? parts.back() : parts.front()).chunks, flat.variables[id]);
  }
  plan.norm_rows = std::ssize(parts);
  std::erase_if(parts, [](const NormPart& part) { return part.chunks.empty(); });
  plan.norm_parts = std::move(parts);
}

}  // namespace convoy
