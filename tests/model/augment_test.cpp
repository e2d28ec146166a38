#include "convoy/job/section.h"
#include "convoy/model/model.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

const DataShape rgb_data{{8, 8, 3}, DType::u8, 10};

/// The sample job with `keys` in [data.augment], from line 4 on, after a model was built from it.
JobSpec augmented_job(const std::string& keys, const DataShape& data = rgb_data) {
  JobSpec job = load_text(edited(":train\"", ":train\"\n[data.augment]\n" + keys));
  job.fix_schedule_steps(100);
  build_model(job, data);
  return job;
}

struct Refusal {
  const char* keys;
  const char* found;
  const char* fix;
  DataShape data = rgb_data;
};

}  // namespace

TEST_CASE("an augmentation that cannot apply is reported with its line, the cause and the fix") {
  const DataShape volumes{{6, 6, 6, 1}, DType::u16, 10};
  const std::vector<Refusal> refusals{
      {"colour_jitter = {}", "'colour_jitter'", "did you mean 'color_jitter'"},
      {"rotation = 15", "the number 15", "rotation = { degrees = 15 }"},
      {"rotation = {}", "'degrees' is missing", "add degrees"},
      {"rotation.degree = 15", "'degree'", "did you mean 'degrees'"},
      {"rotation.degrees = -15", "-15", "from 0 to 360"},
      {"rotation.degrees = [15, -15]", "from 15 down to -15", "lowest first"},
      {"rotation = { degrees = 1, interpolation = \"linear\" }", "'linear'", "bilinear"},
      {"rotation = { degrees = 1, axes = [\"d\"] }", "is for volumes", "remove it"},
      {"rotation = { degrees = 1, axes = [] }", "is empty", "list some", volumes},
      {"rotation = { degrees = 1, p = 20 }", "20", "to 1"},
      {"flip = [\"x\"]", "the axis 'x'", "\"w\" (the width)"},
      {"flip = [\"d\", \"w\"]", "flat, of 8x8x3", "remove \"d\""},
      {"scaling = 1.2", "number 1.2", "scaling = { range"},
      {"scaling.range = [0, 2]", "the number 0", "from 0.01"},
      {"noise.std = [0.2, 0.1]", "from 0.2 down to 0.1", "lowest first"},
      {"gamma.range = 2", "1 value", "[lowest, highest]"},
      {"resized_crop = {}", "volumes of 6x6x6x1", "use crop", volumes},
      {"crop = 6\nresized_crop = {}", "'crop' and 'resized_crop'", "remove one"},
      {"crop_padding = 1\nresized_crop = {}", "'crop_padding' and", "remove one"},
      {"resized_crop.scale = 0.5", "1 value", "[lowest, highest]"},
      {"resized_crop.scale = [0.5, 2]", "the number 2", "to 1"},
      {"resized_crop.size = [4, 4, 4]", "3 values", "one per axis"},
      {"resized_crop = { scale = [0.9, 1], ratio = [2, 3] }", "8x8x3", "lower the scale"},
      {"color_jitter.hue = 0.6", "0.6", "to 0.5"},
      {"color_jitter.hue = 0.1", "'hue' needs RGB", "remove it", {{8, 8, 1}, DType::u8, 10}},
      {"color_jitter.saturation = 0.1", "'saturation' needs RGB", "remove it", volumes},
      {"color_jitter.contrast = 0.1", "8x8x4", "--channels 3", {{8, 8, 4}, DType::u8, 10}},
      {"color_jitter.contrast = 0.1", "float pixels", "white = 1", {{8, 8, 3}, DType::f32, 10}},
      {"color_jitter.white = 255", "for float pixels", "remove it"}};
  for (const Refusal& refusal : refusals) {
    INFO(refusal.keys);
    CHECK_THROWS_AS(augmented_job(refusal.keys, refusal.data), JobError);
    CHECK_THROWS_WITH(augmented_job(refusal.keys, refusal.data),
                      mentions("job.toml:4") && mentions(refusal.found) && mentions(refusal.fix));
  }
}

TEST_CASE("a job without the optional tables resolves without them, so its runs still resume") {
  const JobSpec job = augmented_job("flip = true");
  CHECK(join(job.resolved.at("data").at("augment").keys(), " ") == "flip crop_padding crop");
}

TEST_CASE("a rotation resolves without the keys that it does not give, so its runs still resume") {
  const JobSpec job = augmented_job("rotation.degrees = 15");
  CHECK(inline_toml(job.resolved.at("data").at("augment").at("rotation")) ==
        "{ degrees = 15, interpolation = \"nearest\" }");
}

TEST_CASE("a resized crop defaults to the images' size and torchvision's ranges") {
  JobSpec job = augmented_job("resized_crop = {}", {{8, 9, 3}, DType::u8, 10});
  Section crop =
      Section(job.resolved, "").section("data").section("augment").section("resized_crop");
  CHECK(crop.integers("size", any_count) == Shape{8, 9});
  CHECK(crop.reals("scale", not_negative, {}) == std::vector{0.08, 1.0});
  CHECK(crop.reals("ratio", not_negative, {}) == std::vector{3.0 / 4, 4.0 / 3});
}
