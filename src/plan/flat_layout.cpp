#include "flat_layout.h"

#include <algorithm>

#include "convoy/base/error.h"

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

}  // namespace

FlatLayout lay_out(const Graph& graph) {
  const std::vector<int64_t> sections = find_sections(graph);
  FlatLayout flat;
  flat.variables.resize(sections.size());
  int64_t end = 0;
  const auto append = [&](int64_t section, bool parameters) {
    for (size_t id = 0; id < sections.size(); ++id) {
      const Variable& variable = graph.variables[id];
      if (sections[id] != section || variable.is_parameter() != parameters) continue;
      flat.variables[id] = {end, checked_add(end, element_count(variable.shape))};
      end = round_up(flat.variables[id].end, arena_alignment / sizeof(float));
    }
  };
  for (int64_t section = 0; section < 2 * std::ssize(graph.phases); ++section) {
    // Statistics come first, beside the first layers: the backward pass is done with both last.
    for (const bool parameters : {false, true}) {
      append(section, parameters);
      end = round_up(end, chunk_floats);
    }
  }
  flat.chunks = end / chunk_floats;
  for (const bool parameters : {false, true}) append(no_section, parameters);
  flat.variable_bytes = byte_count({end}, DType::f32);
  return flat;
}

Range chunks_of(const Phase& phase, const Graph& graph, const FlatLayout& flat, bool parameters) {
  Range chunks{flat.chunks, 0};
  for (const Contribution& contribution : phase.program.contributions()) {
    if (parameters && !graph.variables[contribution.variable].is_parameter()) continue;
    const Range floats = flat.variables[contribution.variable];
    chunks = {std::min(chunks.begin, floats.begin / chunk_floats),
              std::max(chunks.end, ceil_div(floats.end, chunk_floats))};
  }
  return chunks.empty() ? Range() : chunks;
}

}  // namespace convoy
