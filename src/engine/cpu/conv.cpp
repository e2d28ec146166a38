// The three convolution passes, as stages of single-threaded calls: to oneDNN, unless one of
// convoy's own forms suits the shape.
#include <algorithm>

#include "conv_pieces.h"
#include "convoy/device/device_model.h"
#include "onednn_faults.h"
#include "stage.h"
#include "toolkit.h"
#include "widening.h"

namespace convoy::cpu {
namespace {

constexpr double flops_per_piece = 4e6;
constexpr int64_t channels_per_block = 64;

struct BoundPiece {
  const ConvPrimitive* primitive;
  void* x;
  void* y;
  int64_t positions;                              ///< Of y, over all its samples.
  std::shared_ptr<const ConvPrimitive> widening;  ///< Owns `primitive`, where that is such.
};

/// The type in which all pieces are multiplied: fp32 where oneDNN cannot take the command's own.
DType multiplied_type(const ConvCommand& command, const Toolkit& toolkit) {
  const DType type = command.shape.type;
  const bool is_taken =
      toolkit.onednn.multiplies(type) && !is_faulty_in_bf16(command.pass, command.shape);
  return is_taken ? type : DType::f32;
}

/// `primitive` is for the piece's shape in the type that is multiplied.
BoundPiece bind_piece(const ConvPiece& piece, const ConvCommand& command,
                      const ConvPrimitive& primitive, Toolkit& toolkit) {
  const DType type = command.shape.type;
  BoundPiece bound{&primitive, advanced(command.x, piece.x_offset, type),
                   advanced(command.y, piece.y_offset, type),
                   piece.shape.batch * piece.shape.output_positions()};
  if (multiplied_type(command, toolkit) == type) return bound;
  bound.widening = make_widening_conv(primitive, command.pass, piece.shape, toolkit);
  bound.primitive = bound.widening.get();
  return bound;
}

/// To oneDNN's primitives, which all share one filter layout.
std::vector<BoundPiece> bind_pieces(const std::vector<ConvPiece>& pieces,
                                    const ConvCommand& command, int64_t out_channels,
                                    int64_t most_packed_bytes, Toolkit& toolkit) {
  std::vector<BoundPiece> bound;
  const ConvPrimitive* first = nullptr;
  for (ConvPiece piece : pieces) {
    piece.shape.out_channels = out_channels;
    ConvShape shape = piece.shape;
    shape.type = multiplied_type(command, toolkit);
    if (first == nullptr) first = &toolkit.onednn.conv(command.pass, shape, most_packed_bytes);
    bound.push_back(
        bind_piece(piece, command, toolkit.onednn.conv(command.pass, shape, *first), toolkit));
  }
  return bound;
}

void add_stages_that_read_filter(const ConvCommand& command, Toolkit& toolkit, Stages& stages) {
  const auto most =
      static_cast<int64_t>(std::clamp(command.shape.flops() / flops_per_piece, 1.0, 64.0));
  const std::vector<BoundPiece> pieces =
      bind_pieces(cut_convolution(command.pass, command.shape, most), command,
                  command.shape.out_channels, command.workspace_bytes, toolkit);
  auto* packed = reinterpret_cast<float*>(command.workspace);
  stages.push_back({1, [first = pieces[0], plain = command.w, packed](int64_t, int thread) {
                      first.primitive->repack(thread, plain, packed);
                    }});
  stages.push_back({std::ssize(pieces), [pieces, packed](int64_t i, int thread) {
                      pieces[i].primitive->run(thread, pieces[i].x, packed, pieces[i].y);
                    }});
}

/// Pieces of y give partial filters, which are then added in order. A wide filter allows few such
/// copies, so it is also cut into blocks of output channels.
class WeightGradient {
 public:
  WeightGradient(const ConvCommand& command, Toolkit& toolkit)
      : command_(command), toolkit_(toolkit) {
    const ConvShape& shape = command.shape;
    const int64_t parts = cpu_gradient_parts(shape);
    if (parts < 16 && shape.groups == 1 && shape.out_channels % channels_per_block == 0) {
      blocks_ = shape.out_channels / channels_per_block;
    }
    partial_bytes_ = command.workspace_bytes / (parts * blocks_) / 64 * 64;
    const std::vector<ConvPiece> pieces = cut_convolution(command.pass, shape, parts);
    pieces_ = bind_pieces(pieces, command, shape.out_channels / blocks_, partial_bytes_, toolkit);
    for (const BoundPiece& piece : pieces_) {
      if (blocks_ > 1) toolkit.reserve_staging(piece.positions * channels_per_block);
    }
  }

  int64_t blocks() const { return blocks_; }
  int64_t parts() const { return std::ssize(pieces_); }

  void compute(int64_t block, int64_t part, int thread) const {
    const BoundPiece& piece = pieces_[part];
    void* dy = blocks_ > 1 ? gather_block(piece, block, thread) : piece.y;
    piece.primitive->run(thread, piece.x, partial(block, part), dy);
  }

  void finish(int64_t block, int thread) const {
    const ConvPrimitive& primitive = *pieces_[0].primitive;
    const int64_t floats = primitive.packed_bytes() / size_of(DType::f32);
    float* total = partial(block, 0);
    for (int64_t part = 1; part < parts(); ++part) {
      const float* more = partial(block, part);
#pragma omp simd
      for (int64_t i = 0; i < floats; ++i) total[i] += more[i];
    }
    const ConvShape& shape = command_.shape;
    const int64_t block_floats = channels_per_block * shape.taps() * shape.in_channels;
    primitive.repack(thread, advanced(command_.w, block * block_floats, shape.type), total);
  }

 private:
  float* partial(int64_t block, int64_t part) const {
    return reinterpret_cast<float*>(command_.workspace + (block * parts() + part) * partial_bytes_);
  }

  /// oneDNN's fast kernels want the block's channels dense.
  void* gather_block(const BoundPiece& piece, int64_t block, int thread) const {
    const int64_t line = command_.shape.out_channels * size_of(command_.shape.type);
    const int64_t width = line / blocks_;
    const auto* from = static_cast<const std::byte*>(piece.y) + block * width;
    auto* dense = reinterpret_cast<std::byte*>(toolkit_.staging(thread));
    for (int64_t position = 0; position < piece.positions; ++position) {
      std::copy_n(from + position * line, width, dense + position * width);
    }
    return dense;
  }

  ConvCommand command_;
  Toolkit& toolkit_;
  int64_t blocks_ = 1;
  int64_t partial_bytes_ = 0;
  std::vector<BoundPiece> pieces_;
};

}  // namespace

void add_stages(const ConvCommand& command, Toolkit& toolkit, Stages& stages) {
  if (toolkit.products != nullptr && suits_winograd(command.shape)) {
    return add_winograd_stages(command, toolkit, stages);
  }
  if (toolkit.products != nullptr && has_few_channels(command.shape)) {
    return add_few_channel_stages(command, toolkit, stages);
  }
  if (command.pass != ConvPass::weight_gradient) {
    return add_stages_that_read_filter(command, toolkit, stages);
  }
  const auto gradient = std::make_shared<const WeightGradient>(command, toolkit);
  stages.push_back({gradient->blocks() * gradient->parts(), [gradient](int64_t i, int thread) {
                      gradient->compute(i / gradient->parts(), i % gradient->parts(), thread);
                    }});
  stages.push_back({gradient->blocks(),
                    [gradient](int64_t block, int thread) { gradient->finish(block, thread); }});
}

}  // namespace convoy::cpu
