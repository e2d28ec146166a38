// The table of op cases. After adding or changing a row, run tools/make-fixtures.
//
// Shapes are channels-last. Most ops have two rows: channels in multiples of 8 take a GPU's aligned
// kernels, and others its general ones. On a CPU, 21 channels take a wide vector, a narrow one and
// a scalar. table.h says what rows are written with.
#include "convoy/base/hash.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/probabilities.h"
#include "convoy/ops/resample.h"
#include "convoy/ops/sequences.h"
#include "convoy/ops/unpacking.h"
#include "table.h"

namespace convoy::selftest {
namespace {

void add_convolution_cases(Table& t) {
  const auto conv = [&](const Shape& x, const char* keys) { t.layer("conv", floats(x), keys); };
  // The wide ones reach the tensor cores, and Winograd's algorithm on a CPU. check_convolutions()
  // tries the shapes of a real job.
  conv({8, 16, 16, 32}, "channels=64, kernel=3, padding=1");
  conv({4, 16, 16, 32}, "channels=64, kernel=3, stride=2, padding=1");
  conv({4, 14, 14, 64}, "channels=128, kernel=1, stride=2");
  conv({2, 8, 8, 8, 16}, "channels=32, kernel=3, padding=1");
  conv({2, 4, 4, 16}, "channels=16, kernel=3, padding='same'");
  conv({8, 28, 28, 1}, "channels=32, kernel=3, padding=1");
  conv({3, 6, 6, 1}, "channels=21, kernel=3, padding=1, bias=false");
  conv({2, 23, 19, 3}, "channels=10, kernel=[5,3], stride=[2,1], padding=[2,0]");
  conv({2, 9, 11, 5}, "channels=7, kernel=[3,2], stride=[1,2], padding=[2,1], dilation=[2,3]");
  conv({2, 3, 3, 2}, "channels=3, kernel=2, padding=3");
  conv({2, 12, 10, 32}, "channels=48, kernel=3, padding=1, groups=4");
  conv({2, 5, 5, 6}, "channels=9, kernel=3, padding=1, groups=3");
  conv({2, 11, 9, 6}, "channels=6, kernel=3, stride=2, padding=1, groups=6");
  conv({2, 12, 14, 10, 1}, "channels=8, kernel=3, stride=2, padding=1");
  conv({1, 5, 7, 7, 6},
       "channels=10, kernel=[2,3,3], stride=[1,2,1], padding=[0,1,2], dilation=[2,1,2], groups=2");
  // With these, each tile of a GPU's fp32 kernel is tried with whole vectors of channels and
  // without.
  conv({2, 9, 7, 8}, "channels=12, kernel=3, stride=[2,3], padding=[2,1], dilation=2");
  conv({2, 6, 5, 21}, "channels=67, kernel=3, padding=1");
  conv({1, 11, 3, 35}, "channels=6, kernel=[2,3], stride=4, padding=[0,1]");
  // In 16 bits, a GPU folds all taps of the first into its channels, and some of the second's.
  conv({2, 6, 7, 9, 1},
       "channels=8, kernel=[2,3,4], stride=[1,2,1], padding=[1,1,2], dilation=[2,1,2]");
  conv({2, 17, 19, 3}, "channels=16, kernel=7, stride=2, padding=3");

  const auto transposed = [&](const Shape& x, const char* keys) {
    t.layer("conv_transpose", floats(x), keys);
  };
  transposed({4, 8, 8, 32}, "channels=16, kernel=4, stride=2, padding=1");
  transposed({2, 3, 3, 4}, "channels=3, kernel=2, stride=3, output_padding=1, bias=false");
  transposed({2, 4, 3, 6},
             "channels=4, kernel=[3,2], stride=[3,2], padding=[2,0], output_padding=[2,1], "
             "dilation=[1,2], groups=2");
  transposed({2, 2, 3, 2, 4},
             "channels=3, kernel=[2,3,4], stride=2, padding=[0,1,1], output_padding=[0,1,0]");
  transposed({3, 7}, "channels=21, kernel=4, bias=false");

  t.layer("spectral_conv", floats({2, 6, 5, 4}), "channels=5, kernel=[3,4], padding=1");
  t.layer("spectral_conv", floats({2, 4, 4, 5, 6}), "channels=2, kernel=[2,3,3], groups=2");
}

void add_circular_padding_cases(Table& t) {
  const auto conv = [&](const Shape& x, const char* keys) {
    t.layer("conv", floats(x), fmt::format("padding_mode='circular', {}", keys));
  };
  conv({2, 4, 5, 8}, "channels=3, kernel=3, padding=1");
  conv({2, 1, 9, 3}, "channels=4, kernel=[1,5], stride=2, padding=[0,2]");
  conv({1, 3, 4, 5, 2}, "channels=3, kernel=[2,3,4], dilation=[1,2,1], padding='same'");
  // The first wraps whole axes around, so that a position has three copies along them.
  t.op("circular_pad", {floats({2, 2, 3, 2, 21})}, ops::circular_pad({2, 0, 1}, {2, 3, 2}),
       "F.pad(a.movedim(-1, 1), [1, 2, 0, 3, 2, 2], 'circular').movedim(1, -1)");
  t.op("circular_pad", {floats({3, 7, 16})}, ops::circular_pad({2}, {1}),
       "F.pad(a.movedim(-1, 1), [2, 1], 'circular').movedim(1, -1)");
}

void add_dense_cases(Table& t) {
  t.layer("dense", floats({64, 512}), "units=128");
  t.layer("dense", floats({7, 131}), "units=10");
  t.layer("dense", floats({1, 33}), "units=5, bias=false");
  t.layer("dense", floats({2, 5, 7}), "units=21");
}

void add_channel_norm_cases(Table& t) {
  for (const Shape& x : {Shape{4, 14, 12, 32}, Shape{2, 3, 2, 5, 21}}) {
    const Shape c{x.back()};
    t.layer("batch_norm", floats(x, -1, 3), "eps=1e-3");
    t.op("batch_norm with given statistics",
         {floats(x, -1, 3), floats(c), floats(c), constants(c), constants(c, 0.1, 2)},
         ops::batch_norm_with_statistics(1e-3F),
         "F.batch_norm(a.flatten(0, -2), d, e, b, c, eps=1e-3)");
  }
  t.layer("batch_norm", floats({5, 31, 29, 24}, -1, 3));  // Its sums come in several parts.
  t.layer("batch_norm", floats({6, 5}), "eps=1e-2");
  t.layers("batch_norm and dropout in evaluation", floats({2, 3, 3, 21}),
           "{type='batch_norm'}, {type='dropout'}")
      .mode = Mode::eval;

  t.layer("group_norm", floats({2, 2, 3, 8}, -1, 3), "groups=2, eps=1e-2");
  t.layer("group_norm", floats({2, 3, 3, 42}, -1, 3), "groups=2");
  t.layer("group_norm", floats({2, 5, 4, 4, 3}, -1, 3), "groups=3");
  t.layer("instance_norm", floats({3, 4, 5, 8}, -1, 3), "eps=1e-2, affine=true");
  t.layer("instance_norm", floats({2, 3, 2, 3, 21}, -1, 3));
  t.layer("instance_norm", floats({1, 9, 5}, -1, 3), "affine=true");
  t.layer("instance_norm", floats({2, 17, 16, 16, 3}, -1, 3));  // Its sums come in several parts.
  t.layer("layer_norm", floats({3, 1, 36}, -1, 3), "eps=1e-2");
  t.layer("layer_norm", floats({3, 4, 21}, -1, 3));
  t.layer("layer_norm", floats({5, 6}, -1, 3));
}

/// The chains that ops::fuse() rewrites, and some like them that it must leave alone.
void add_fusion_cases(Table& t) {
  const auto fused = [&](const char* title, const Shape& x, int nodes, const char* list) -> Case& {
    Case& row = t.layers(title, floats(x, -1, 2), list);
    row.fused_nodes = nodes;
    return row;
  };
  for (const Shape& x : {Shape{4, 14, 12, 32}, Shape{1, 2, 4, 4, 21}}) {
    fused("norm_rectify", x, 1,
          "{type='batch_norm', eps=1e-3}, {type='leaky_relu', negative_slope=0.25}");
    // The result has two readers, as it has between two residual blocks.
    fused("norm_rectify with a shortcut", x, 3,
          "{type='leaky_relu', negative_slope=0.5}, {type='batch_norm'}, "
          "{type='add', from=['input','1']}, {type='relu'}, {type='add', from=['3','3']}");
    fused("norm_relu_pool", x, 1,
          "{type='batch_norm', eps=1e-3}, {type='relu'}, {type='max_pool', kernel=2}");
    fused("norm_relu_pool with overlaps and ties", x, 1,
          "{type='batch_norm'}, {type='relu'}, {type='max_pool', kernel=3, stride=2, padding=1}")
        .is_coarse = true;
  }
  for (const auto& [x, channels] : {std::pair{Shape{4, 14, 12, 8}, 32}, {{2, 2, 3, 5}, 21}}) {
    const std::string list = fmt::format(
        "{{type='conv', channels={0}, kernel=1, bias=false}}, {{type='batch_norm', eps=0.1}}, "
        "{{type='conv', channels={0}, kernel=1, bias=false, from='input'}}, "
        "{{type='batch_norm', eps=0.2}}, {{type='add', from=['1','3']}}, {{type='relu'}}",
        channels);
    fused("conv with a pair of norms", x, 3, list.c_str()).is_coarse = true;
  }
  fused("conv with its pool before its bias and relu", {2, 4, 2, 2}, 4,
        "{type='conv', channels=5, kernel=1}, {type='relu'}, {type='max_pool', kernel=2}")
      .is_coarse = true;
  fused("norm_rectify", {2, 2, 1, 21}, 1, "{type='batch_norm'}, {type='relu'}");
  fused("norm_rectify with a leaky shortcut", {2, 2, 1, 8}, 3,
        "{type='batch_norm'}, {type='add', from=['input','0']}, "
        "{type='leaky_relu', negative_slope=0.3}, {type='sigmoid'}, {type='add', from=['2','3']}");
  fused("norm_rectify beside a norm of another type", {2, 2, 1, 3}, 3,
        "{type='batch_norm'}, {type='tanh', from='input'}, {type='batch_norm'}, "
        "{type='add', from=['0','2']}, {type='relu'}");
  fused("norm_relu_pool", {2, 4, 6, 2, 3}, 2,
        "{type='batch_norm'}, {type='relu'}, {type='max_pool', kernel=[2,3,1]}, {type='tanh'}");
  fused("norm_relu_pool with a remainder", {2, 5, 4, 2}, 1,
        "{type='batch_norm'}, {type='relu'}, {type='max_pool', kernel=2}");
  fused("norm_rectify read by two pools", {2, 2, 2, 2}, 4,
        "{type='batch_norm'}, {type='relu'}, {type='max_pool', kernel=2}, "
        "{type='avg_pool', kernel=2, from='1'}, {type='add', from=['2','3']}");
  for (const Shape& x : {Shape{2, 3, 4, 8}, Shape{1, 2, 3, 4, 21}}) {
    // Two of the nodes fill in the weight and the bias.
    fused("instance_norm with a rectifier", x, 3,
          "{type='instance_norm'}, {type='leaky_relu', negative_slope=0.25}");
  }
  fused("batch_norm added to itself", {2, 2, 2, 3}, 3,
        "{type='batch_norm'}, {type='add', from=['0','0']}, {type='leaky_relu'}");
}

void add_pool_cases(Table& t) {
  for (const Shape& x : {Shape{3, 12, 10, 16}, Shape{2, 4, 6, 4, 5}}) {
    // Windows that tile the input have a gradient kernel of their own.
    for (const char* window : {"kernel=2", "kernel=3, stride=2, padding=1"}) {
      t.layer("max_pool", floats(x), window).is_coarse = true;
      t.layer("avg_pool", floats(x), window);
    }
    t.layer("global_avg_pool", floats(x));
  }
  t.layer("max_pool", floats({2, 4, 6, 21}), "kernel=[2,3]");
  t.layer("max_pool", floats({2, 5, 7, 3}), "kernel=2");
  t.layer("max_pool", floats({2, 8, 7, 2}), "kernel=2, stride=3");
  t.layer("max_pool", floats({2, 5, 4, 5, 3}), "kernel=[3,2,3], stride=[1,2,2], padding=[1,0,1]");
  t.layer("max_pool", floats({2, 5, 4, 21}), "kernel=3, stride=2, padding=1");
  t.layer("avg_pool", floats({2, 5, 4, 21}), "kernel=2");
  t.layer("global_avg_pool", floats({3, 3, 4, 21}));
  t.layers(
      "global_avg_pool between products", floats({2, 3, 3, 2}),
      "{type='conv', channels=8, kernel=1}, {type='global_avg_pool'}, {type='dense', units=3}");
  // The second is summed in several parts.
  for (const Shape& x : {Shape{1, 10, 13, 8}, Shape{1, 67, 71, 3}}) {
    t.op("sum_rows", {floats(x)}, ops::sum_rows(0.25F), "0.25 * a.sum((0, 1, 2))");
  }
}

/// The last window of the first axis is cut short, and that of the second would start in the
/// padding.
void add_ceil_mode_cases(Table& t) {
  const ops::Window window{{3, 2}, {2, 2}, {0, 1}, {1, 1}, true};
  t.op("max_pool with ceil_mode", {floats({2, 6, 5, 8})}, ops::max_pool(window),
       "F.max_pool2d(a.movedim(-1, 1), [3, 2], 2, [0, 1], ceil_mode=True).movedim(1, -1)");
  t.op(
      "average_pool with ceil_mode", {floats({2, 6, 5, 3})}, ops::average_pool(window),
      "F.avg_pool2d(a.movedim(-1, 1), [3, 2], 2, [0, 1], True, divisor_override=6).movedim(1, -1)");
}

/// One output has no taps, and one input no reader.
void add_resample_cases(Table& t) {
  const ops::Taps taps{{{2, 0.5}, {0, -2}}, {}, {{2, 1}}, {{3, 0.25}, {2, 3}, {0, 1}}, {{3, 1}}};
  const auto input_of = [](const ops::TapTable& table) {
    return Input{.type = {table.shape}, .listed = transformed(table.values, [](double value) {
                                          return static_cast<float>(value);
                                        })};
  };
  for (const int64_t n : {8, 21}) {
    t.op("resample",
         {floats({2, 3, 4, n}), input_of(ops::TapTable(taps)),
          input_of(ops::TapTable(ops::transposed(taps, 4)))},
         ops::resample(2), "(a[:, :, b[..., 0].long()] * b[..., 1:]).sum(3)");
  }
}

void add_resizing_cases(Table& t) {
  t.layer("spectral_pool", floats({2, 8, 7, 4}), "size=[5,4]");
  t.layer("spectral_pool", floats({1, 5, 6, 4, 21}), "size=[2,3,4]");
  t.layer("upsample", floats({2, 3, 2, 21}), "scale_factor=[2,3]");
  t.layer("upsample", floats({2, 3, 11, 8}), "size=[8,4]");
  t.layer("upsample", floats({2, 4, 3, 21}), "scale_factor=2, mode='bilinear'");
  t.layer("upsample", floats({1, 3, 17, 2}), "size=[19,5], mode='bilinear'");
  t.layer("upsample", floats({2, 2, 3, 2, 3}), "scale_factor=[3,1,2], mode='trilinear'");
}

void add_activation_cases(Table& t) {
  for (const Shape& x : {Shape{4, 9, 10, 16}, Shape{3, 3, 5, 21}}) {
    t.layer("relu", floats(x, -8, 8));
    t.layer("leaky_relu", floats(x, -8, 8), "negative_slope=0.2");
    t.layer("tanh", floats(x, -8, 8));
    t.layer("sigmoid", floats(x, -8, 8));
    t.layer("dropout", floats(x), "p=0.375");
    t.op("exp", {floats(x, -8, 8)}, ops::exp(), "a.exp()");
    t.op("unit_clamp", {floats(x, -1, 2)}, ops::unit_clamp(), "a.clamp(0, 1)");
    t.op("probabilities", {constants(x, -8, 8)}, ops::probabilities(), "a.softmax(-1)");
    t.op("log_probabilities", {constants(x, -0.1, 1)}, ops::log_probabilities(),
         "a.clamp(min=2.0**-126).log()");
    t.op("scale", {floats(x)}, ops::scale(3), "3 * a");
    t.op("add", {floats(x), floats(x)}, ops::add(), "a + b");
    t.op("multiply", {floats(x), floats(x)}, ops::multiply(), "a * b");
    t.op("weighted_sum", {floats(x), floats(x)}, ops::weighted_sum(0.75F, -2), "0.75 * a - 2 * b");
  }
  t.layers("add of three", floats({2, 2, 3, 21}),
           "{type='tanh'}, {type='add', from=['0','input','0']}");
  for (const int64_t n : {32, 21}) {
    t.op(fmt::format("fill of 90x{}", n), {}, ops::fill({90, n}, -1.5F),
         fmt::format("torch.full([90, {}], -1.5)", n));
    t.op(fmt::format("noise of 9x{}", n), {slot_info()},
         ops::normal_noise({9, n}, hash64(case_seed, "noise")), fmt::format("noise(9, {})", n));
  }
  t.op("noise that is uniform", {slot_info()},
       ops::uniform_noise({3, 21}, hash64(case_seed, "noise")), "uniform_noise(3, 21)");
}

void add_layout_cases(Table& t) {
  t.layer("flatten", floats({4, 6, 8, 16}));
  t.layer("flatten", floats({2, 3, 5, 7, 3}));
  t.layer("reshape", floats({2, 24}), "shape=[2,3,4]");
  t.layer("reshape", floats({2, 4, 3, 5}), "shape=[2,-1,5,2]");
  t.op("concat", {floats({3, 5, 7, 16}), floats({3, 5, 7, 8})}, ops::concat(),
       "torch.cat([a, b], -1)");
  // The middle part's width suits vectors, but its place does not.
  t.op("concat", {floats({3, 5, 3}), floats({3, 5, 8}), floats({3, 5, 21})}, ops::concat(),
       "torch.cat([a, b, c], -1)");
  t.layers("concat with a repeat", floats({2, 3, 3, 4}),
           "{type='tanh'}, {type='concat', from=['input','0','input']}");
  t.op("slice", {floats({2, 3, 4, 5})}, ops::slice(2, {1, 3}), "a[:, :, 1:3]");
  t.op("pad", {floats({2, 3, 2, 5})}, ops::pad(1, {2, 5}, 9), "F.pad(a, [0, 0, 0, 0, 2, 4])");
  t.op("broadcast", {floats({2, 21})}, ops::broadcast({3, 2}),
       "a[:, None, None].expand(-1, 3, 2, -1)");
  t.op("dequantise", {pixels({6, 30}, DType::u8), constants({6})}, ops::dequantise(),
       "a.to(torch.int8) * b[:, None]");
}

/// Takes logits, labels and optional class weights. If `tile` is not 0, the logits reach the loss
/// in tiles of so many classes.
ValueId apply_cross_entropy(Builder& b, ValueIds in, float smoothing, int64_t tile) {
  const int64_t classes = b.type(in[0]).columns();
  ValueIds tiles;
  for (int64_t first = 0; tile > 0 && first < classes; first += tile) {
    tiles.push_back(b.apply(ops::slice(1, {first, std::min(first + tile, classes)}), {in[0]}));
  }
  if (tile > 0) in[0] = b.apply(ops::join_tiles(), tiles);
  const ValueIds scores = b.program().apply_all(ops::cross_entropy(smoothing), in);
  ops::fuse_softmax_tiles(b.program());
  b.program().output("correct", scores[ops::CrossEntropyOutput::correct]);
  b.program().output("counted", scores[ops::CrossEntropyOutput::counted]);
  b.program().output("weight", scores[ops::CrossEntropyOutput::weight]);
  return scores[ops::CrossEntropyOutput::loss];
}

void add_cross_entropy_cases(Table& t) {
  // The labels' logits are raised, so that many predictions are correct.
  const auto plain = [&](const char* title, int64_t samples, int64_t classes, int64_t tile) {
    t.ops(
        title, {floats({samples, classes}, -6, 6), labels({samples}, classes)},
        [=](Builder& b, const ValueIds& in) {
          const ValueId hot = b.apply(ops::one_hot(classes), {in[1]});
          const ValueId logits = b.apply(ops::weighted_sum(1, 6), {in[0], hot});
          return apply_cross_entropy(b, {logits, in[1]}, 0, tile);
        },
        "cross_entropy(a + 6 * one_hot(b, a.shape[1]), b)");
  };
  const auto weighted = [&](const char* title, const Shape& x, int64_t tile) {
    const Input classes = labels({x.begin(), x.end() - 1}, x.back());
    t.ops(
        title, {floats(x, -4, 4), classes, constants({x.back()}, 0.25, 2)},
        [=](Builder& b, const ValueIds& in) { return apply_cross_entropy(b, in, 0.25F, tile); },
        "cross_entropy(a, b, c, label_smoothing=0.25)");
  };
  plain("cross_entropy", 32, 100, 0);
  plain("cross_entropy", 13, 21, 0);
  weighted("cross_entropy weighted", {7, 21}, 0);
  weighted("cross_entropy weighted", {2, 3, 2, 8}, 0);
  // The last tiles have some classes beyond whole vectors, and too few for any.
  plain("softmax_tiles", 13, 459, 192);
  weighted("softmax_tiles weighted", {7, 139}, 128);
}

/// Finite differences would see the rounding of long sums, so the cases are either tiny or too
/// large for them. The tiny ones have classes that a sample lacks.
void add_dice_cases(Table& t) {
  const auto inputs = [](const Shape& x) {
    return std::vector{floats(x, -3, 3), labels({x.begin(), x.end() - 1}, x.back())};
  };
  for (const Shape& x : {Shape{4, 2, 3, 5}, Shape{3, 5, 1, 2}, Shape{3, 8, 8, 8, 3}}) {
    t.op("dice_loss", inputs(x), ops::dice_loss(), "weighted_dice_losses(a, b)");
  }
  std::vector<Input> weighted = inputs({3, 21, 13, 4});
  weighted.push_back(constants({4}, 0.25, 2));
  t.op("dice_loss weighted", weighted, ops::dice_loss(), "weighted_dice_losses(a, b, c)");
}

/// The losses that go element by element. Keep these small: finite differences see the rounding of
/// their sum.
void add_point_loss_cases(Table& t) {
  using Kind = ops::PointLossKind;
  const auto sum = [](const char* terms) { return fmt::format("({})[b >= 0].sum() / 4", terms); };
  for (const int64_t n : {8, 21}) {
    const Input x = floats({3, n}, -2, 3);
    const Input rows = labels({3}, 4);
    const Input targets = constants({3, n}, 0, 1);
    const auto loss = [&](const char* title, Kind kind, const char* terms) -> Case& {
      return t.op(title, {x, rows, targets}, ops::point_loss(kind, 0.25F), sum(terms));
    };
    loss("loss l1", Kind::absolute, "F.l1_loss(a, c, reduction='none')");
    loss("loss l2", Kind::square, "F.mse_loss(a, c, reduction='none')");
    loss("loss bce", Kind::logistic, "F.binary_cross_entropy_with_logits(a, c, reduction='none')");
    t.op("loss huber", {x, rows, targets}, ops::point_loss(Kind::huber, 0.25F, 0, 0.75F),
         sum("F.huber_loss(a, c, delta=0.75, reduction='none')"));
    loss("loss hinge", Kind::hinge, "(1 - c * a).relu()");
    loss("loss linear", Kind::linear, "-c * a");
    loss("loss spread", Kind::spread, "2 * kl_divergence(Normal(0, (a / 2).exp()), Normal(0, 1))");
    loss("loss agreement", Kind::agreement, "(a > 0) == (c > 0.5)").mode = Mode::eval;
    t.op("loss bce weighted", {x, rows, targets, constants({n}, 0.25, 2)},
         ops::point_loss(Kind::logistic, 0.25F),
         sum("F.binary_cross_entropy_with_logits(a, c, pos_weight=d, reduction='none')"));
    t.op("loss hinge with one target", {x, rows}, ops::point_loss(Kind::hinge, 0.25F, -1),
         sum("(1 + a).relu()"));
  }
  t.op("loss bce with one target", {floats({12, 1}, -3, 3), labels({12}, 4)},
       ops::point_loss(Kind::logistic, 0.25F, 1), sum("-F.logsigmoid(a)"));
}

void add_image_cases(Table& t) {
  for (const DType type : {DType::u8, DType::u16, DType::f32}) {
    t.images("load_images", pixels({9, 14, 16, 3}, type),
             "crop=[12,16], crop_padding=2, flip=true");
    t.images("load_images", pixels({6, 5, 7, 9, 1}, type),
             "crop=[4,7,7], crop_padding=2, flip=true");
    t.images("load_images in evaluation", pixels({2, 11, 12, 2}, type),
             "crop=[8,13], crop_padding=2, flip=true")
        .mode = Mode::eval;
    t.images("resized_crop", pixels({9, 14, 16, 3}, type),
             "flip=true, resized_crop={size=[7,8], scale=[0.08,1], ratio=[0.75,1.25]}");
    // Few of these boxes fit, so some samples fall back on the centre.
    for (const Shape& x : {Shape{9, 8, 19, 1}, Shape{9, 19, 8, 1}}) {
      t.images("resized_crop", pixels(x, type),
               "resized_crop={size=[3,13], scale=[0.45,1], ratio=[0.8,1.25]}");
    }
    t.images("resized_crop in evaluation", pixels({2, 20, 28, 2}, type),
             "flip=true, resized_crop={size=[6,6], eval_fraction=0.8}, rotation={degrees=[10,90]}")
        .mode = Mode::eval;
  }
  for (const Shape& x : {Shape{9, 7, 8, 3}, Shape{9, 6, 5, 1}}) {
    t.images("rotate nearest", pixels(x, DType::u8),
             "rotation={degrees=[-360,360], interpolation='nearest'}");
    t.images("rotate bilinear", pixels(x, DType::u8),
             "rotation={degrees=[-180,180], interpolation='bilinear'}");
  }
  const std::string all_colours =
      "color_jitter={brightness=[0.6,1.4], contrast=[0.5,1.3], saturation=[0.7,1.4], "
      "hue=[-0.5,0.5]}";
  t.images("jitter_colours", pixels({12, 2, 8, 3}, DType::u8), all_colours);
  t.images("jitter_colours", pixels({5, 3, 7, 3}, DType::u8),
           "color_jitter={saturation=[0.6,1.4], hue=[-0.5,0.5]}");
  t.images("jitter_colours", pixels({6, 4, 8, 1}, DType::u16), "color_jitter={contrast=[0.5,1.5]}");
  t.images("jitter_colours", constants({6, 3, 5, 7, 1}, 0, 255),
           "color_jitter={brightness=[0.5,1.5], contrast=[0.5,1.5], white=255}");
  t.images("augmentations", pixels({6, 9, 10, 3}, DType::u8),
           "flip=true, resized_crop={size=[4,5], scale=[0.3,1], ratio=[0.5,2]}, "
           "rotation={degrees=[-40,25], interpolation='bilinear'}, " +
               all_colours);
}

/// The augmentations that take volumes as well as flat images.
void add_volume_cases(Table& t) {
  const Input volumes = constants({8, 4, 5, 6, 2}, -1, 2);
  const Input flat = pixels({8, 5, 7, 3}, DType::u8);
  t.images("load_images with flips", volumes, "crop=[3,5,4], crop_padding=1, flip=['d','h','w']");
  t.images("load_images with flips", flat, "flip=['h']");
  t.images("resized_crop with flips", flat,
           "flip=['h','w'], resized_crop={size=[4,5], scale=[0.3,1], ratio=[0.5,2]}");
  for (const char* interpolation : {"nearest", "bilinear"}) {
    for (const Input& x : {volumes, flat}) {
      t.images(fmt::format("warp {}", interpolation), x,
               fmt::format("rotation={{degrees=[-40,50], p=0.5, interpolation='{}'}}, "
                           "scaling={{range=[0.7,1.4], p=0.5}}",
                           interpolation));
    }
  }
  t.images("warp within slices", volumes,
           "rotation={degrees=[-180,180], axes=['d']}, scaling={range=[0.5,2], axes=['h','w']}");
  t.images("warp by scaling alone", flat, "scaling={range=[0.5,2]}");
  for (const Input& x : {volumes, flat, constants({6, 3, 5, 9, 1}, -1, 2)}) {
    t.images("add_noise", x, "noise={std=[0,0.5], p=0.6}");
    t.images("adjust_gamma", x, "gamma={range=[0.7,1.5], p=0.7}");
  }
  t.images("augmentations", volumes,
           "flip=['d','w'], rotation={degrees=[-30,30], axes=['h','w']}, noise={std=[0.1,0.1]}, "
           "gamma={range=[1.2,2]}");
}

}  // namespace

std::vector<Case> all_cases() {
  Table table;
  for (const auto add : {add_convolution_cases,
                         add_dense_cases,
                         add_channel_norm_cases,
                         add_fusion_cases,
                         add_pool_cases,
                         add_resizing_cases,
                         add_ceil_mode_cases,
                         add_resample_cases,
                         add_recurrent_state_cases,
                         add_activation_cases,
                         add_layout_cases,
                         add_sequence_cases,
                         add_cross_entropy_cases,
                         add_point_loss_cases,
                         add_image_cases,
                         add_circular_padding_cases,
                         add_dice_cases,
                         add_volume_cases,
                         add_recipe_cases,
                         add_target_cases,
                         add_signal_cases,
                         add_tensor_cases,
                         add_elementwise_cases,
                         add_attention_cases,
                         add_norm_cases,
                         add_transformer_cases,
                         add_update_cases}) {
    add(table);
  }
  return std::move(table.rows);
}

}  // namespace convoy::selftest
