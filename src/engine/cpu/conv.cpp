// The three convolution passes, as stages of single-threaded calls.
#include <algorithm>
#include <map>

#include "conv_pieces.h"
#include "convoy/device/device_model.h"
#include "direct_gradient.h"
#include "onednn.h"
#include "stage.h"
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

/// The shape as it is multiplied: in fp32 where the processor cannot take its own type.
ConvShape as_multiplied(ConvShape shape, const OneDnn& library) {
  if (!library.multiplies(shape.type)) shape.type = DType::f32;
  return shape;
}

/// `primitive` is for the piece's shape as it is multiplied.
BoundPiece bind_piece(const ConvPiece& piece, const ConvCommand& command,
                      const ConvPrimitive& primitive, OneDnn& library) {
  const DType type = command.shape.type;
  BoundPiece bound{&primitive, advanced(command.x, piece.x_offset, type),
                   advanced(command.y, piece.y_offset, type),
                   piece.shape.batch * piece.shape.output_positions()};
  if (library.multiplies(type)) return bound;
  bound.widening = make_widening_conv(primitive, command.pass, piece.shape, library);
  bound.primitive = bound.widening.get();
  return bound;
}

/// To oneDNN's primitives, which all share one filter layout.
std::vector<BoundPiece> bind_pieces(const std::vector<ConvPiece>& pieces,
                                    const ConvCommand& command, int64_t out_channels,
                                    int64_t most_packed_bytes, OneDnn& library) {
  std::vector<BoundPiece> bound;
  const ConvPrimitive* first = nullptr;
  for (ConvPiece piece : pieces) {
    piece.shape.out_channels = out_channels;
    const ConvShape shape = as_multiplied(piece.shape, library);
    if (first == nullptr) first = &library.conv(command.pass, shape, most_packed_bytes);
    bound.push_back(bind_piece(piece, command, library.conv(command.pass, shape, *first), library));
  }
  return bound;
}

void add_stages_that_read_filter(const ConvCommand& command, OneDnn& library, Stages& stages) {
  const auto most =
      static_cast<int64_t>(std::clamp(command.shape.flops() / flops_per_piece, 1.0, 64.0));
  const std::vector<BoundPiece> pieces =
      bind_pieces(cut_convolution(command.pass, command.shape, most), command,
                  command.shape.out_channels, command.workspace_bytes, library);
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
  WeightGradient(const ConvCommand& command, OneDnn& library)
      : command_(command), library_(library) {
    const ConvShape& shape = command.shape;
    const int64_t parts = cpu_gradient_parts(shape);
    const bool direct =
        as_multiplied(shape, library).type == DType::f32 && suits_direct_gradient(shape);
    if (!direct && parts < 16 && shape.groups == 1 &&
        shape.out_channels % channels_per_block == 0) {
      blocks_ = shape.out_channels / channels_per_block;
    }
    partial_bytes_ = command.workspace_bytes / (parts * blocks_) / 64 * 64;
    const std::vector<ConvPiece> pieces = cut_convolution(command.pass, shape, parts);
    if (direct) {
      for (const ConvPiece& piece : pieces) {
        auto& primitive = direct_[piece.shape];
        if (!primitive) primitive = make_direct_gradient(piece.shape, library);
        pieces_.push_back(bind_piece(piece, command, *primitive, library));
      }
      return;
    }
    pieces_ = bind_pieces(pieces, command, shape.out_channels / blocks_, partial_bytes_, library);
    for (const BoundPiece& piece : pieces_) {
      if (blocks_ > 1) library.reserve_staging(piece.positions * channels_per_block);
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
    auto* dense = reinterpret_cast<std::byte*>(library_.staging(thread));
    for (int64_t position = 0; position < piece.positions; ++position) {
      std::copy_n(from + position * line, width, dense + position * width);
    }
    return dense;
  }

  ConvCommand command_;
  OneDnn& library_;
  int64_t blocks_ = 1;
  int64_t partial_bytes_ = 0;
  std::map<ConvShape, std::unique_ptr<ConvPrimitive>> direct_;
  std::vector<BoundPiece> pieces_;
};

}  // namespace

void add_stages(const ConvCommand& command, OneDnn& library, Stages& stages) {
  if (command.pass != ConvPass::weight_gradient) {
    return add_stages_that_read_filter(command, library, stages);
  }
  const auto gradient = std::make_shared<const WeightGradient>(command, library);
  stages.push_back({gradient->blocks() * gradient->parts(), [gradient](int64_t i, int thread) {
                      gradient->compute(i / gradient->parts(), i % gradient->parts(), thread);
                    }});
  stages.push_back({gradient->blocks(),
                    [gradient](int64_t block, int thread) { gradient->finish(block, thread); }});
}

}  // namespace convoy::cpu
