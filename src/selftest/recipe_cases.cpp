// The rows for Mixup, CutMix, RandAugment and random erasing.
#include "convoy/base/hash.h"
#include "convoy/ops/mixing.h"
#include "convoy/ops/sequences.h"
#include "table.h"

namespace convoy::selftest {
namespace {

/// `keys` are the tables of [data.augment] that describe `mixing`.
void add_mixing_case(Table& t, const char* title, const Shape& x, ops::Mixing mixing,
                     const char* keys) {
  constexpr int64_t classes = 5;
  mixing.key = hash64(case_seed, "data/augment/mixing");
  const auto recipe = [mixing](Builder& b, const ValueIds& in) {
    using Output = ops::MixOutput;
    Program& program = b.program();
    const ValueIds mix = program.apply_all(ops::mix_images(mixing), {in[0], in[1], b.slot_info()});
    program.output("targets", b.apply(ops::mix_targets(), {in[2], mix[Output::own_share]}));
    program.output("other_share", mix[Output::other_share]);
    program.output("other_labels", b.apply(ops::one_hot(classes), {mix[Output::other_labels]}));
    return mix[Output::images];
  };
  t.ops(title, {constants(x), {{{x[0]}, DType::i32}, 0, classes}, constants({x[0], 3})}, recipe,
        fmt::format("mixed(a, one_hot(b, {}), c, 'keys = {{{}}}')", classes, keys));
}

void add_mixing_cases(Table& t) {
  add_mixing_case(t, "mix_images with mixup", {9, 4, 5, 3}, {.mixup = {{0.25, 1}}},
                  "mixup={alpha=0.25}");
  add_mixing_case(t, "mix_images with cutmix", {9, 7, 10, 3}, {.cutmix = {{1, 1}}},
                  "cutmix={alpha=1}");
  // Volumes, and signals.
  for (const Shape& x : {Shape{16, 5, 6, 4, 1}, Shape{16, 1, 23, 2}}) {
    add_mixing_case(t, "mix_images with both", x, {.mixup = {{0.75, 0.5}}, .cutmix = {{2, 0.75}}},
                    "mixup={alpha=0.75, p=0.5}, cutmix={alpha=2, p=0.75}");
  }
}

/// tools/make-fixtures checks that each row draws all 14 operations. Equalizing changes only images
/// of over 255 pixels, and those are surveyed in several parts.
void add_rand_augment_cases(Table& t) {
  t.images("rand_augment", pixels({24, 23, 26, 3}, DType::u8),
           "rand_augment={num_ops=3, magnitude=13}");
  t.images("rand_augment", pixels({56, 19, 17, 1}, DType::u16),
           "rand_augment={num_ops=2, magnitude=7, num_magnitude_bins=10}");
  t.images("rand_augment bilinear", constants({80, 5, 6, 3}, 20, 200),
           "rand_augment={num_ops=1, magnitude=23, interpolation='bilinear', white=255}");
  // Autocontrast finds no range to stretch.
  t.images("rand_augment of flat images", constants({80, 2, 3, 1}, 0.375, 0.375),
           "rand_augment={num_ops=1, magnitude=9, white=1}");
}

void add_erasing_cases(Table& t) {
  t.images("erase", pixels({12, 9, 11, 3}, DType::u8),
           "erasing={p=0.75, scale=[0.1,0.4], ratio=[0.3,2], value='random'}");
  // Few of these rectangles fit, so some samples keep all their pixels.
  t.images("erase", pixels({12, 3, 8, 6, 1}, DType::u16),
           "erasing={p=1, scale=[0.55,0.9], ratio=[0.3,3.3], value=-1.5}");
  t.images("erase a stretch", pixels({8, 1, 23, 2}, DType::f32),
           "erasing={p=0.75, scale=[0.1,1], value=0}");
}

}  // namespace

void add_recipe_cases(Table& t) {
  add_mixing_cases(t);
  add_rand_augment_cases(t);
  add_erasing_cases(t);
}

}  // namespace convoy::selftest
