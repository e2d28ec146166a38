// The convolutions of a job. Libraries choose algorithms by shape, so the self-test's small cases
// say little about those that a real layer gets.
#include <cmath>
#include <map>
#include <set>

#include "conv_trial.h"

namespace convoy {
namespace {

struct LabelledConvolutions {
  std::vector<ConvCommand> commands;
  std::vector<std::string> labels;  ///< Each names the first layer that has the command.
};

/// Returns the distinct convolution commands, by their element type.
std::map<DType, LabelledConvolutions> find_convolutions(const Graph& graph,
                                                        const DeviceModel& device) {
  std::map<DType, LabelledConvolutions> found;
  std::set<std::tuple<ConvPass, ConvShape, int64_t>> seen;
  for (const Program* program : graph.programs()) {
    for (const Command& command : measure_commands(*program, device)) {
      const auto* conv = std::get_if<ConvCommand>(&command);
      if (conv == nullptr || !seen.emplace(conv->pass, conv->shape, conv->alignment).second) {
        continue;
      }
      found[conv->shape.type].commands.push_back(*conv);
      found[conv->shape.type].labels.push_back(command.label);
    }
  }
  return found;
}

/// A weight gradient may sum millions of terms in fp32, whose rounding errors add up as a random
/// walk does.
double conv_tolerance(const ConvCommand& command, bool tf32) {
  const auto terms = static_cast<double>(selftest::terms_per_element(command.pass, command.shape));
  return std::max(selftest::tolerance_of(/*has_products=*/true, command.shape.type, tf32),
                  0x1p-23 * std::sqrt(terms));
}

}  // namespace

std::vector<SelfTestResult> check_convolutions(Engine& engine, const Graph& graph, bool tf32) {
  std::vector<SelfTestResult> results;
  for (const auto& group : find_convolutions(graph, engine.model())) {
    const LabelledConvolutions& found = group.second;
    selftest::ConvTrial trial(engine, found.commands);
    for (size_t i = 0; i < found.commands.size(); ++i) {
      const ConvCommand& command = found.commands[i];
      const std::string name =
          fmt::format("{} of {} by {}", found.labels[i], format_shape(command.shape.x()),
                      format_shape(command.shape.w()));
      results.push_back(selftest::attempt(
          name, conv_tolerance(command, tf32),
          [&](SelfTestResult& result) { trial.run(command, found.labels[i], result); }));
    }
  }
  return results;
}

}  // namespace convoy
