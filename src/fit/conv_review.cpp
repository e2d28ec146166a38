#include "convoy/fit/conv_review.h"

#include <algorithm>
#include <map>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "convoy/graph/lowering.h"

namespace convoy {
namespace {

/// A pass as its layer's author sees it: a transposed convolution goes forward by a data gradient.
struct LayerPass {
  std::string layer;
  std::string label;  ///< For errors.
  const char* pass;
  ConvCommand command;
};

const char* pass_of_layer(const Node& node, ConvPass pass) {
  if (pass == ConvPass::weight_gradient) return name_of(pass);
  return name_of(node.is_backward ? ConvPass::data_gradient : ConvPass::forward);
}

std::vector<LayerPass> cudnn_passes_in(const Graph& graph, bool tf32) {
  const std::vector<std::byte*> no_addresses;
  std::vector<LayerPass> found;
  for (const Program* program : graph.programs()) {
    for (const Node& node : program->nodes()) {
      Lowering lowering(*program, node, cuda_model(), no_addresses, nullptr);
      lowering.abridge();
      node.op->lower(lowering);
      for (const Command& command : lowering.commands()) {
        const auto* conv = std::get_if<ConvCommand>(&command);
        if (conv != nullptr && !has_own_gpu_kernel(conv->shape, tf32)) {
          found.push_back({node.layer, command.label, pass_of_layer(node, conv->pass), *conv});
        }
      }
    }
  }
  return found;
}

const char* kind_of_setback(const ConvChoice& choice) {
  if (choice.is_last_resort) return "last_resort";
  if (!choice.failure.empty()) return "failure";
  return choice.has_lost_tensor_cores() ? "no_tensor_cores" : "later_choice";
}

std::string effect_of_setback(const ConvChoice& choice) {
  if (choice.is_last_resort)
    return "runs on cuDNN's last resort, which can be tens of times slower";
  if (choice.has_lost_tensor_cores()) return "runs without tensor cores";
  return fmt::format("takes a later choice{}", choice.uses_tensor_cores ? ", on tensor cores" : "");
}

std::string cause_of_setback(const ConvCommand& command, const ConvChoice& choice) {
  if (!choice.failure.empty())
    return fmt::format("cuDNN failed to prepare a better one: {}", choice.failure);
  if (choice.wanted_bytes == 0)
    return "cuDNN has nothing else that repeats for this shape and type";
  return fmt::format("the first choice needs {} of workspace, and this shape gets {}",
                     format_bytes(choice.wanted_bytes), format_bytes(command.workspace_bytes));
}

std::string cure_for_setback(const ConvShape& shape, const ConvChoice& choice) {
  if (!choice.failure.empty()) return "try another version of cuDNN";
  if (!is_half(shape.type)) return "set train.precision to bf16 or fp16";
  if (shape.in_channels % 8 != 0 || shape.out_channels % 8 != 0) {
    return "where you can, make its channels multiples of 8";
  }
  return "try a smaller train.micro_batch, kernel or stride";
}

ConvSetback setback_of(const LayerPass& pass, const ConvChoice& choice) {
  return {.layer = pass.layer,
          .pass = pass.pass,
          .kind = kind_of_setback(choice),
          .engine = choice.engine,
          .why = fmt::format("{}, since {}", effect_of_setback(choice),
                             cause_of_setback(pass.command, choice)),
          .advice = cure_for_setback(pass.command.shape, choice)};
}

/// Layers with the same setback share a line.
std::vector<std::string> setback_lines(const std::vector<ConvSetback>& setbacks) {
  const auto text_of = [](const ConvSetback& setback) {
    return fmt::format("the {} {}; {}", setback.pass, setback.why, setback.advice);
  };
  std::set<std::string> seen;
  std::vector<std::string> lines;
  for (const ConvSetback& setback : setbacks) {
    const std::string text = text_of(setback);
    if (!seen.insert(text).second) continue;
    const int64_t others = std::ranges::count(setbacks, text, text_of) - 1;
    lines.push_back(fmt::format("layer '{}'{}: {}", setback.layer,
                                others > 0 ? fmt::format(" and {} more", others) : "", text));
  }
  return lines;
}

}  // namespace

bool uses_cudnn(const Graph& graph, bool tf32) {
  return !cudnn_passes_in(graph, tf32).empty();
}

ConvReview review_convolutions(const Graph& graph, bool tf32,
                               const std::function<ConvChoice(const ConvCommand&)>& choose) {
  std::map<std::pair<ConvPass, ConvShape>, ConvChoice> choices;
  // A pass may be several commands, and is reported by the first that has a setback.
  std::map<std::pair<std::string, std::string>, bool> is_reported;
  std::vector<ConvSetback> setbacks;
  for (const LayerPass& pass : cudnn_passes_in(graph, tf32)) {
    const auto [known, is_new] = choices.try_emplace({pass.command.pass, pass.command.shape});
    try {
      if (is_new) known->second = choose(pass.command);
    } catch (const Error& error) {
      throw Error(error.status(), "{}: {}", pass.label, error.what());
    }
    bool& reported = is_reported[{pass.layer, pass.pass}];
    if (reported || known->second.is_first()) continue;
    setbacks.push_back(setback_of(pass, known->second));
    reported = true;
  }
  return {std::ssize(is_reported), setbacks};
}

std::string ConvReview::describe() const {
  if (!unchecked.empty()) {
    return fmt::format("\nThe convolutions' algorithms were not checked: {}\n", unchecked);
  }
  if (passes == 0) return "";
  std::string text =
      fmt::format("\nConvolutions: {} of {} passes get cuDNN's first choice.{}\n",
                  passes - std::ssize(setbacks), passes, setbacks.empty() ? "" : " The others:");
  for (const std::string& line : setback_lines(setbacks)) text += fmt::format("  {}\n", line);
  return text;
}

std::vector<std::string> ConvReview::grave_setbacks() const {
  return setback_lines(
      filtered(setbacks, [](const ConvSetback& one) { return one.kind != "later_choice"; }));
}

}  // namespace convoy
