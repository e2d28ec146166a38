#include "array_options.h"

#include "convoy/base/text.h"

namespace convoy::cli {

std::vector<Option> with_array_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"inputs", "PATH", "the array of images, where the file has several"},
              {"labels", "PATH", "the array of labels, where the file has several"},
              {"layout", "AXES",
               "the order of the images' axes, such as nchw, if their shape is ambiguous"},
              {"first-label", "N", "the stored label of the first class (default: 0)"}});
  return own;
}

DatasetLocation location_in(const Arguments& arguments, const Path& file,
                            const std::string& split) {
  const auto text = [&](const char* name) { return arguments.text_or(name, ""); };
  return {.file = file,
          .split = split,
          .inputs = text("inputs"),
          .labels = text("labels"),
          .layout = lowercase(text("layout")),
          .first_label = arguments.integer("first-label", -1'000'000'000, 1'000'000'000, 0)};
}

}  // namespace convoy::cli
