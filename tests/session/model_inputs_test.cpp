#include "convoy/session/model_inputs.h"

#include "support/catch.h"

namespace convoy {
namespace {

ModelInputs photos(const Shape& shape, const Tree& preprocessing = {}) {
  return {{.name = "d.h5:test", .image_shape = shape, .classes = {"cat", "dog"}}, preprocessing};
}

TEST_CASE("a model's inputs survive being stored") {
  const std::string text = photos({4, 6, 3}, Tree::table({{"size", 4}})).to_text();
  const ModelInputs read = ModelInputs::from_text(text, "m.safetensors");
  CHECK(read.like.image_shape == Shape{4, 6, 3});
  CHECK(read.like.classes == std::vector<std::string>{"cat", "dog"});
  CHECK(read.preprocessing.at("size").integer() == 4);
  CHECK_FALSE(read.legacy_decoding);
}

TEST_CASE("a damaged record of inputs is refused, with its file's name") {
  const std::string good = photos({4, 6, 3}).to_text();
  const std::string text =
      GENERATE_COPY(std::string("{"), replace_all(good, "[4,6,3]", "[4,0,3]"),
                    replace_all(good, "[4,6,3]", "[4,6]"), replace_all(good, "uint8", "int4"));
  CHECK_THROWS_WITH(ModelInputs::from_text(text, "m.safetensors"),
                    mentions("m.safetensors: the record of its inputs is damaged"));
}

TEST_CASE(
    "images that differ from the training data are refused, with the flags that convert them") {
  const ModelInputs model = photos({4, 6, 1}, Tree::table({{"z_score", true}}));
  CHECK_NOTHROW(model.require_images_in(model));
  CHECK_THROWS_WITH(model.require_images_in(photos({8, 8, 3})),
                    mentions("convert it with --size 4x6 --channels 1 --z-score"));
  CHECK_THROWS_WITH(model.require_images_in(photos({4, 6, 1})), mentions("made without --z-score"));
}

}  // namespace
}  // namespace convoy
