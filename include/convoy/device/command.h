// The work that an engine can be given. Pointers are into the engine's arena; matrices are
// row-major and images channels-last.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>
#include <variant>
#include <vector>

#include "convoy/base/shape.h"
#include "convoy/device/attention.h"
#include "convoy/kernels/reduce_tree.h"

namespace convoy {

/// A kernel's members.
struct alignas(8) FunctorBytes : std::array<std::byte, 224> {};

template <class Kernel>
FunctorBytes functor_bytes_of(const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= sizeof(FunctorBytes));
  Kernel copy = kernel;
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&copy);  // Stale bytes from the stack would pass for host pointers.
#endif
  FunctorBytes bytes{};
  std::memcpy(bytes.data(), &copy, sizeof copy);
  return bytes;
}

/// Runs a kernel (see kernels/kernel.h) at each index of a grid.
struct MapCommand {
  const char* kernel = nullptr;
  FunctorBytes functor{};
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t work = 1;  ///< Roughly how many elements one index handles.
};

template <class Kernel>
MapCommand map_command(const Kernel& kernel, int64_t rows, int64_t columns, int64_t work = 1) {
  return {Kernel::name, functor_bytes_of(kernel), rows, columns, work};
}

/// Runs one pass of a reducer (see kernels/reducer.h) through its fixed tree.
struct ReduceCommand {
  const char* kernel = nullptr;
  FunctorBytes functor{};
  kernels::Direction direction = kernels::Direction::down_columns;
  kernels::ReducePass pass;
  int64_t work = 1;  ///< Roughly how many elements one item costs.
};

/// Does the work of the next `replaces` commands in one launch (see kernels/recurrent_scan.h). An
/// engine runs either it or them, going by the shape and the kind of device alone.
struct ScanCommand {
  const char* kernel = nullptr;
  FunctorBytes functor{};
  int64_t blocks = 0;
  int threads_per_block = 0;
  int64_t shared_bytes = 0;  ///< Of a block.
  int64_t replaces = 0;
};

/// Where the matrices of one operand of a batched product lie, in elements.
struct MatrixStrides {
  int64_t row = 0;    ///< From one stored row to the next, or 0 if the rows are adjacent.
  int64_t batch = 0;  ///< From one matrix to the next. With 0, all products share one factor.
};

/// c[m, n] = a[m, k] b[k, n], where a transposed operand is stored as [k, m] or [n, k].
struct GemmCommand {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  DType factor_type = DType::f32;  ///< Sums are in fp32 whatever it is.
  DType result_type = DType::f32;  ///< That of the factors, or fp32.
  std::byte* workspace = nullptr;
  int64_t workspace_bytes = 0;

  int64_t batch = 1;  ///< The number of products. Their results must not overlap.
  MatrixStrides a_strides;
  MatrixStrides b_strides;
  MatrixStrides c_strides;
  bool adds = false;  ///< Whether it adds to what c holds, which must then be fp32.

  int64_t a_row() const { return a_strides.row != 0 ? a_strides.row : (transpose_a ? m : k); }
  int64_t b_row() const { return b_strides.row != 0 ? b_strides.row : (transpose_b ? k : n); }
  int64_t c_row() const { return c_strides.row != 0 ? c_strides.row : n; }
};

/// One spatial axis of a sliding window.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;  ///< Before the first input. What follows the last is implied by `output`.
  int64_t dilation = 1;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  auto operator<=>(const WindowAxis&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Depth, height and width. An axis that is missing, such as an image's depth, has an extent of 1.
inline std::array<WindowAxis, 3> three_axes(std::span<const WindowAxis> axes) {
  std::array<WindowAxis, 3> all{};
  for (size_t i = 0; i < axes.size(); ++i) all[all.size() - axes.size() + i] = axes[i];
  return all;
}

/// x[batch, input..., in_channels], w[out_channels, kernel..., in_channels / groups] and
/// y[batch, output..., out_channels].
struct ConvShape {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  std::vector<WindowAxis> axes;  ///< Two or three, outermost first.
  DType type = DType::f32;       ///< Of all three. Sums are in fp32 whatever it is.
  /// Whether the layer's input is known to hold no value that dwarfs the others. Only then may an
  /// engine use Winograd's algorithm, which spreads a value's rounding error over its neighbours.
  bool has_bounded_input = false;

  Shape x() const;
  Shape w() const;
  Shape y() const;
  int64_t input_positions() const;   ///< In one sample.
  int64_t output_positions() const;  ///< In one sample.
  int64_t taps() const;
  double flops() const;                                ///< Of any one pass.
  auto operator<=>(const ConvShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

enum class ConvPass {
  forward,         ///< Writes y.
  data_gradient,   ///< Writes x.
  weight_gradient  ///< Writes w.
};

/// "forward pass", "data gradient" or "weight gradient".
const char* name_of(ConvPass pass);

/// In bytes. Less rules out cuDNN's fastest engines.
constexpr int64_t usual_conv_alignment = 16;

struct ConvCommand {
  ConvPass pass = ConvPass::forward;
  ConvShape shape;
  void* x = nullptr;
  void* w = nullptr;
  void* y = nullptr;
  std::byte* workspace = nullptr;
  int64_t workspace_bytes = 0;
  int64_t alignment = usual_conv_alignment;  ///< Of all three operands.
};

struct Command : std::variant<MapCommand, ReduceCommand, ScanCommand, GemmCommand, ConvCommand,
                              AttentionCommand> {
  using variant::variant;

  std::string label;  ///< For errors: "layer 'head' (dense)".
};

/// So many elements further on. Null stays null, for commands that are only measured.
inline void* advanced(void* start, int64_t elements, DType type) {
  return start == nullptr ? nullptr : static_cast<std::byte*>(start) + elements * size_of(type);
}
inline const void* advanced(const void* start, int64_t elements, DType type) {
  return advanced(const_cast<void*>(start), elements, type);
}

/// Floating-point operations. For a map or a reduction it is only the count of elements handled,
/// and a scan or an attention leaves the count to the commands that it replaces.
double flops(const Command& command);

/// How many of the following commands an engine skips if it runs this one.
int64_t replaced_commands(const Command& command);

/// How many launches a GPU should need. A scan or an attention counts as an A100 would run it, so
/// a smaller or older card may need more.
int64_t count_launches(std::span<const Command> commands);

/// The name of its kernel, if that is one of convoy's own. Otherwise null.
const char* kernel_name(const Command& command);

}  // namespace convoy
