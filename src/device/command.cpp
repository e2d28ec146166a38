#include "convoy/device/command.h"

#include <algorithm>
#include "convoy/device/gpu_attention.h"

namespace convoy {
namespace {

int64_t product(const std::vector<WindowAxis>& axes, int64_t WindowAxis::*field) {
  int64_t result = 1;
  for (const WindowAxis& axis : axes) result = checked_mul(result, axis.*field);
  return result;
}

Shape stored(int64_t first, const std::vector<WindowAxis>& axes, int64_t WindowAxis::*field,
             int64_t last) {
  Shape shape{first};
  for (const WindowAxis& axis : axes) shape.push_back(axis.*field);
  shape.push_back(last);
  return shape;
}

double real_product(const Shape& factors) {
  double result = 1;
  for (const int64_t factor : factors) result *= static_cast<double>(factor);
  return result;
}

}  // namespace

Shape ConvShape::x() const {
  return stored(batch, axes, &WindowAxis::input, in_channels);
}

Shape ConvShape::w() const {
  return stored(out_channels, axes, &WindowAxis::kernel, in_channels / groups);
}

Shape ConvShape::y() const {
  return stored(batch, axes, &WindowAxis::output, out_channels);
}

int64_t ConvShape::input_positions() const {
  return product(axes, &WindowAxis::input);
}

int64_t ConvShape::output_positions() const {
  return product(axes, &WindowAxis::output);
}

int64_t ConvShape::taps() const {
  return product(axes, &WindowAxis::kernel);
}

double ConvShape::flops() const {
  return real_product({2, batch, output_positions(), out_channels, taps(), in_channels / groups});
}

const char* name_of(ConvPass pass) {
  if (pass == ConvPass::forward) return "forward pass";
  return pass == ConvPass::data_gradient ? "data gradient" : "weight gradient";
}

double flops(const Command& command) {
  if (const auto* map = std::get_if<MapCommand>(&command)) {
    return real_product({map->rows, map->columns, map->work});
  }
  if (const auto* reduce = std::get_if<ReduceCommand>(&command)) {
    const kernels::ReduceTree& tree = reduce->pass.tree;
    return real_product({tree.outer, tree.length, tree.inner, reduce->work});
  }
  if (std::holds_alternative<ScanCommand>(command)) return 0;
  if (std::holds_alternative<AttentionCommand>(command)) return 0;
  if (const auto* gemm = std::get_if<GemmCommand>(&command)) {
    return real_product({2, gemm->batch, gemm->m, gemm->n, gemm->k});
  }
  return std::get<ConvCommand>(command).shape.flops();
}

int64_t replaced_commands(const Command& command) {
  if (const auto* scan = std::get_if<ScanCommand>(&command)) return scan->replaces;
  const auto* attention = std::get_if<AttentionCommand>(&command);
  return attention != nullptr ? attention->replaces : 0;
}

int64_t count_launches(std::span<const Command> commands) {
  constexpr int64_t multiprocessors = 108;
  constexpr int64_t shared_bytes_each = 160 << 10;
  constexpr int64_t blocks_each = 2;  // by their registers
  int64_t launches = std::ssize(commands);
  for (const Command& command : commands) {
    if (const auto* attention = std::get_if<AttentionCommand>(&command)) {
      const int64_t kernels = attention->pass == AttentionPass::forward ? 1 : 2;
      launches += (has_fused_gpu_kernel(*attention) ? kernels - attention->replaces : 0) - 1;
    }
    const auto* scan = std::get_if<ScanCommand>(&command);
    if (scan == nullptr) continue;
    const int64_t room =
        multiprocessors * std::min(shared_bytes_each / scan->shared_bytes, blocks_each);
    launches -= scan->blocks <= room ? scan->replaces : 1;
  }
  return launches;
}

const char* kernel_name(const Command& command) {
  const auto name_in = [](const auto& kind) -> const char* {
    if constexpr (requires { kind.kernel; }) {
      return kind.kernel;
    } else {
      return nullptr;
    }
  };
  return std::visit(name_in, command);
}

}  // namespace convoy
