#include "convoy/convert/convert.h"

#include "commands.h"
#include "convoy/base/log.h"
#include "convoy/data/describe.h"
#include "convoy/runtime/cores.h"

namespace convoy::cli {
namespace {

void run_convert(const Arguments& arguments) {
  const int cores = default_threads({find_own_cores()}, 0);
  const ConvertOptions options{
      .source = arguments.operand(),
      .output = arguments.text("output"),
      .size = arguments.integer("size", 1, 16384, 0),
      .channels = arguments.integer("channels", 1, 3, 0),
      .threads = static_cast<int>(arguments.integer("threads", 1, 1024, cores)),
      .skip_bad = arguments.has("skip-bad"),
      .force = arguments.has("force")};
  const ConvertResult converted = convert(options);
  for (const std::string& skipped : converted.skipped) log_warning("skipped " + skipped);
  Tree result = describe_dataset({.file = options.output});
  const std::string text = format_description(result);
  result.set("skipped", Tree::list_of(converted.skipped));
  arguments.print(result, text);
}

}  // namespace

Command convert_command() {
  return {.name = "convert",
          .operand = "SOURCE",
          .summary = "Turn a folder of IDX files, or class folders of images, into HDF5",
          .example = "convoy convert photos/ -o photos.h5 --size 64",
          .options = {{"output,o", "FILE", "the HDF5 file to write"},
                      {"size", "N", "scale the short side to N, and crop the centre to NxN"},
                      {"channels", "C", "1 for grey, 3 for colour (default: as found)"},
                      {"skip-bad", "", "list and skip images that cannot be decoded"},
                      {"force", "", "replace an existing output"},
                      {"threads", "N", "decoding threads (default: all usable cores)"}},
          .run = run_convert};
}

}  // namespace convoy::cli
