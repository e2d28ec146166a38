#include "convoy/session/convert.h"
#include <algorithm>
#include "commands.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/fit/forecast.h"
#include "convoy/os/cores.h"
#include "convoy/os/limits.h"
#include "flags.h"

namespace convoy::cli {
namespace {

double fraction_in(const Arguments& arguments, const char* flag) {
  return arguments.has(flag) ? numbers_in<double>(arguments, flag, '\0', "0.1").at(0) : 0;
}

std::vector<NamedSplit> splits_in(const Arguments& arguments) {
  std::vector<NamedSplit> splits;
  for (const std::string& typed : arguments.all("split")) {
    const size_t sign = typed.find('=');
    if (sign == std::string::npos || sign + 1 == typed.size()) {
      throw InputError("--split must be NAME=PATH, as in val=photos/val, found '{}'", typed);
    }
    splits.push_back({typed.substr(0, sign), typed.substr(sign + 1)});
  }
  return splits;
}

std::vector<Renaming> renamings_in(const Arguments& arguments) {
  std::vector<Renaming> renamings;
  for (const std::string& typed : arguments.all("relabel")) {
    const size_t sign = typed.rfind('=');
    if (sign == std::string::npos || sign == 0 || sign + 1 == typed.size()) {
      throw InputError("--relabel must be OLD=NEW, as in kitten=cat, found '{}'", typed);
    }
    renamings.push_back({typed.substr(0, sign), typed.substr(sign + 1)});
  }
  return renamings;
}

std::vector<Option> text_flags() {
  return {{"tokens", "KIND", "for text: char (the default) or word"},
          {"max-vocabulary", "N", "for text: the rarest tokens beyond N become <unk>"},
          {"tokenizer", "PATH", "for text: a tokenizer.json, or a folder that holds one"},
          {"text-field", "NAME", "for JSON: the field that holds a document (default: text)"},
          {"prompt-field", "NAME", "for JSON: the field that holds the prompt"},
          {"input-field", "NAME", "for JSON: a field that follows the prompt, after an empty line"},
          {"response-field", "NAME", "for JSON: the field that holds the response"},
          {"prompt-template", "TEXT", "what precedes a response (default: '{prompt}\\n')"}};
}

RecordFields record_fields_in(const Arguments& arguments) {
  return {arguments.text_or("text-field"), arguments.text_or("prompt-field"),
          arguments.text_or("input-field"), arguments.text_or("response-field"),
          replace_all(arguments.text_or("prompt-template"), "\\n", "\n")};
}

/// The flags that say what to make. The others say where and how to run.
std::vector<Option> conversion_flags() {
  std::vector<Option> flags{
      {"output,o", "FILE", "the HDF5 file to write"},
      {"split", "NAME=PATH", "a source that holds only the split NAME; repeatable", true},
      {"labels", "FILE", "a CSV table of labels, an array of labels, or the word none; repeatable",
       true},
      {"file-column", "COLUMN", "the label table's column of file names, by heading or number"},
      {"label-column", "COLUMN",
       "the table's column of labels, or its columns of 0 and 1 as A,B,C or A..C"},
      {"target-column", "COLUMN", "a column or array of numbers to predict; repeatable", true},
      {"id-column", "COLUMN", "in a table of features, the column that names the rows"},
      {"feature-columns", "LIST", "use only these columns as features, as A,B,C or A..C", true},
      {"drop-column", "COLUMN", "do not use this column as a feature; repeatable", true},
      {"multi-label", "", "each row can have several labels, as in the cell 'rust scab'"},
      {"group-column", "COLUMN",
       "a column or array of groups, each of which stays in one split (default: one that is named "
       "like patient or subject)"},
      {"blank-label", "LABEL", "what an empty cell in the table stands for, such as 0 or missing"},
      {"label-from-name", "",
       "take each label from the file's name without its number: cat.12.jpg is a cat"},
      {"label-pattern", "REGEX",
       "take each label from the name, as the first group of this pattern, such as '^([a-z]+)_'"},
      {"classes", "FILE",
       "for NumPy arrays: the names of the classes or targets, one on each line"},
      {"relabel", "OLD=NEW", "rename a label, or merge it into another; repeatable", true},
      {"as-classes", "", "accept labels that look like measurements, lists or misspellings"},
      {"masks", "PATH", "a folder or archive of masks, each named after its image; repeatable",
       true},
      {"skip-masks", "", "leave out files that look like the images' masks"},
      {"keep-masks", "", "convert files that look like masks as ordinary images"},
      {"encoding", "NAME",
       "the encoding of tables, captions, texts and file names that are not UTF-8, such as gbk"},
      {"captions", "FILE", "captions in COCO's JSON format; repeatable", true},
      {"arrays", "", "keep each NumPy array under its name, for a module that has its own loss"},
      {"inputs", "NAME", "the array of images, where a NumPy or HDF5 file has several"},
      {"layout", "AXES",
       "the order of that array's axes, such as nchw, ndhw or ncw, if its shape is ambiguous"},
      {"each-file", "WHAT",
       "sample if each .npy in a folder is one image, class if each holds a class's images"},
      {"drop-array", "NAME", "do not copy this array that lies beside the images; repeatable",
       true},
      {"size", "SIZE", "scale all images to N, HxW or DxHxW, keeping their proportions"},
      {"fit", "HOW",
       "how to reach --size: crop, pad or stretch (default: crop images, and pad volumes)"},
      {"channels", "C", "1 for grey, 3 for colour (default: as found)"},
      {"alpha", "HOW", "blend transparency over white (the default) or black, or drop or keep it"},
      {"spacing", "MM", "resample volumes to voxels of this size, or of DxHxW"},
      {"window", "LOW:HIGH", "map these intensities to 0 and 1, and clip the rest"},
      {"z-score", "", "give each image or scan the mean 0 and the deviation 1"},
      {"val-fraction", "F", "move this share of the training rows to the split val"},
      {"test-fraction", "F", "move this share of the training rows to the split test"},
      {"folds", "K", "divide the training rows into fold0, fold1 and so on"},
      {"seed", "N", "the random seed for fractions and folds (default: 0)"},
      {"compress", "", "compress each image with gzip"},
      {"max-shard-size", "SIZE", "spread the rows over files of at most this size"},
      {"skip-bad", "", "list and skip images or records that are corrupt, missing or unlabelled"},
      {"force", "", "replace an existing output"}};
  append(flags, text_flags());
  return flags;
}

ConvertOptions conversion_in(const Arguments& arguments) {
  const std::vector<std::string> captions = arguments.all("captions");
  const std::vector<std::string> masks = arguments.all("masks");
  const bool needs_source = arguments.has_operand() || !arguments.has("split");
  ConvertOptions options{
      .source = needs_source ? arguments.operand() : "",
      .output = arguments.text("output"),
      .splits = splits_in(arguments),
      .labels = arguments.all("labels"),
      .columns = {arguments.text_or("file-column"), arguments.text_or("label-column"),
                  arguments.text_or("group-column"), arguments.all("target-column"),
                  arguments.text_or("id-column"), arguments.all("feature-columns"),
                  arguments.all("drop-column")},
      .label_rules = {.from_name = arguments.has("label-from-name"),
                      .pattern = arguments.text_or("label-pattern"),
                      .blank = arguments.text_or("blank-label"),
                      .renamings = renamings_in(arguments),
                      .as_classes = arguments.has("as-classes"),
                      .multi_label = arguments.has("multi-label")},
      .classes = arguments.text_or("classes"),
      .masks = {masks.begin(), masks.end()},
      .skip_masks = arguments.has("skip-masks"),
      .keep_masks = arguments.has("keep-masks"),
      .encoding = arguments.text_or("encoding"),
      .captions = {captions.begin(), captions.end()},
      .inputs = arguments.text_or("inputs"),
      .layout = lowercase(arguments.text_or("layout")),
      .each_file = lowercase(arguments.text_or("each-file")),
      .dropped_arrays = arguments.all("drop-array"),
      .keeps_arrays = arguments.has("arrays"),
      .preprocessing = {.size = read_size(arguments),
                        .fit = lowercase(arguments.text_or("fit")),
                        .channels = arguments.integer("channels", 1, 3, 0),
                        .spacing =
                            numbers_in<double>(arguments, "spacing", 'x', "1.5 or 2x0.8x0.8"),
                        .window = numbers_in<double>(arguments, "window", ':', "-1000:400"),
                        .z_score = arguments.has("z-score"),
                        .alpha = lowercase(arguments.text_or("alpha", "white"))},
      .partition = {.val_fraction = fraction_in(arguments, "val-fraction"),
                    .test_fraction = fraction_in(arguments, "test-fraction"),
                    .folds = arguments.integer("folds", 2, 1000, 0),
                    .seed = static_cast<uint64_t>(arguments.integer("seed", 0, INT64_MAX, 0))},
      .tokens = lowercase(arguments.text_or("tokens")),
      .max_vocabulary = arguments.integer("max-vocabulary", 2, INT32_MAX, 0),
      .tokenizer = arguments.text_or("tokenizer"),
      .records = record_fields_in(arguments),
      .compress = arguments.has("compress"),
      .skip_bad = arguments.has("skip-bad"),
      .force = arguments.has("force")};
  if (arguments.has("max-shard-size")) {
    options.max_shard_bytes =
        std::max<int64_t>(1, parse_bytes(arguments.text_or("max-shard-size")));
  }
  return options;
}

void run_in_queue(const Arguments& arguments, const ConvertOptions& conversion) {
  QueueConversionOptions options{
      .conversion = conversion,
      .site = arguments.text("site"),
      .threads = static_cast<int>(arguments.integer("threads", 1, 1024, 0)),
      .dry_run = arguments.has("dry-run")};
  if (arguments.has("memory")) options.memory = parse_bytes(arguments.text("memory"));
  if (arguments.has("walltime")) options.walltime = parse_seconds(arguments.text("walltime"));
  for (const Option& option : conversion_flags()) {
    const std::string flag = split(option.name, ',')[0];
    if (option.value.empty() && arguments.has(flag)) options.words.push_back("--" + flag);
    for (const std::string& value : arguments.all(flag))
      options.words.push_back(fmt::format("--{}={}", flag, value));
  }
  if (!conversion.source.empty())
    options.words.insert(options.words.end(), {"--", conversion.source});
  const QueuedConversion queued = queue_conversion(options);
  arguments.print(to_tree(queued),
                  options.dry_run
                      ? queued.script
                      : fmt::format("queued the conversion as job {}: {}\nIts log will be {}\n",
                                    queued.job, describe_request(queued.request), queued.log));
}

void run_convert(const Arguments& arguments) {
  ConvertOptions options = conversion_in(arguments);
  if (arguments.has("site")) return run_in_queue(arguments, options);
  for (const char* flag : {"memory", "walltime", "dry-run"}) {
    if (arguments.has(flag)) throw InputError("--{} is for a batch job; give --site too", flag);
  }
  const int cores = std::min(default_threads({find_own_cores()}, 0), 1024);
  options.threads = static_cast<int>(arguments.integer("threads", 1, 1024, cores));
  MemoryLimit memory = process_memory_limit();
  memory.tighten(node_memory_limit().bytes, "");
  options.memory = memory.bytes;
  const ConvertResult result = convert(options);
  for (const std::string& skipped : result.skipped) log_warning("skipped {}", skipped);
  arguments.print(to_tree(result), format_description(result.dataset));
}

}  // namespace

Command convert_command() {
  std::vector<Option> options = conversion_flags();
  options.insert(
      options.end(),
      {{"threads", "N", "decoding threads (default: all usable cores; 8 with --site)"},
       {"site", "SITE", "queue the conversion as a batch job at this site"},
       {"memory", "SIZE", "with --site: the job's RAM (default: 1 GiB, and 256 MiB a thread)"},
       {"walltime", "TIME", "with --site: the job's time limit (default: 4 hours)"},
       {"dry-run", "", "with --site: show the job's script, and queue nothing"}});
  return {.name = "convert",
          .operand = "SOURCE",
          .summary = "Turn images, volumes, tables, signals or text into an HDF5 dataset",
          .example = "convoy convert photos.zip -o photos.h5 --size 64 --val-fraction 0.1",
          .options = options,
          .run = run_convert};
}

}  // namespace convoy::cli
