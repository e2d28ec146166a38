#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "commands.h"
#include "convoy/base/progress.h"
#include "convoy/eval/quality/distances.h"
#include "convoy/eval/quality/image_quality.h"
#include "convoy/exec/inference.h"
#include "convoy/io/image/pictures.h"
#include "convoy/session/inference_rank.h"
#include "convoy/session/trained.h"

namespace convoy::cli {
namespace {

constexpr int64_t pictures_at_a_time = 8;

Picture in_colour(Picture picture) {
  if (picture.channels != 1) return picture;
  const std::vector<float> grey = std::exchange(picture.values, {});
  for (const float value : grey) picture.values.insert(picture.values.end(), 3, value);
  picture.channels = 3;
  return picture;
}

void require_size_of(const Picture& first, const Path& first_file, const Picture& other,
                     const Path& other_file) {
  if (first.height == other.height && first.width == other.width) return;
  throw InputError("{} is {}x{}, but {} is {}x{}; scale them to one size", other_file, other.height,
                   other.width, first_file, first.height, first.width);
}

/// Null for a measure whose window does not fit.
Tree score_pair(const Path& reference_file, const Path& image_file) {
  Picture reference = read_picture(reference_file);
  Picture image = read_picture(image_file);
  require_size_of(reference, reference_file, image, image_file);
  if (reference.channels != image.channels) {
    reference = in_colour(std::move(reference));
    image = in_colour(std::move(image));
  }
  Tree scores = Tree::table();
  for (const QualityMeasure& measure : quality_measures()) {
    const bool suits = reference.channels == image.channels &&
                       measure.suits(image.height, image.width, image.channels);
    scores.set(measure.name, suits ? Tree(measure.score(reference, image)) : Tree());
  }
  return scores;
}

std::string format_scores(const Tree& scores) {
  std::vector<std::vector<std::string>> rows;
  for (const QualityMeasure& measure : quality_measures()) {
    const Tree& score = scores.at(measure.name);
    const bool is_psnr = !measure.needs_luma;
    rows.push_back(
        {measure.name, score.is(Tree::Kind::null)
                           ? fmt::format("undefined: it needs {} pixels a side", measure.least_side)
                           : format_fixed(score.real(), is_psnr ? 2 : 4) + (is_psnr ? " dB" : "")});
  }
  return format_table(rows, "ll");
}

/// By their paths without endings, so that a.png pairs with a.jpg.
std::map<Path, Path> pictures_by_stem(const Path& folder) {
  std::map<Path, Path> files;
  for (const Path& file : list_pictures(folder)) {
    const auto [earlier, is_new] = files.emplace(Path(file).replace_extension(), folder / file);
    if (is_new) continue;
    throw InputError("{} and {} differ only in their endings, so neither can be paired; rename one",
                     earlier->second, folder / file);
  }
  return files;
}

void require_partners(const std::map<Path, Path>& files, const std::map<Path, Path>& others,
                      const Path& other_folder) {
  for (const auto& [stem, file] : files) {
    if (others.contains(stem)) continue;
    throw InputError(
        "{} has no image of its name in {}; give folders of pairs, or compare them as sets with "
        "--features",
        file, other_folder);
  }
}

void compare_pairs(const Arguments& arguments, const Path& reference, const Path& folder) {
  const std::map<Path, Path> references = pictures_by_stem(reference);
  const std::map<Path, Path> images = pictures_by_stem(folder);
  require_partners(references, images, folder);
  require_partners(images, references, reference);
  Tree pairs = Tree::list();
  ProgressBar progress("comparing", std::ssize(images));
  for (const auto& [stem, file] : images) {
    Tree pair = Tree::table({{"name", stem.string()}});
    pair.merge(score_pair(references.at(stem), file));
    pairs.push(std::move(pair));
    progress.update(std::ssize(pairs.items()));
  }
  Tree result = Tree::table({{"samples", images.size()}});
  for (const QualityMeasure& measure : quality_measures()) {
    double sum = 0;
    for (const Tree& pair : pairs.items()) sum += pair.real_or(measure.name, NAN);
    result.set(measure.name,
               std::isnan(sum) ? Tree() : Tree(sum / static_cast<double>(images.size())));
  }
  result.set("images", std::move(pairs));
  arguments.print(result, fmt::format("Means over {}:\n{}", count_of(std::ssize(images), "pair"),
                                      format_scores(result)));
}

/// [file, feature]. The pictures must be the size of `first`, which has the graph's channels.
std::vector<float> features_of(const std::vector<Path>& files, const Picture& first,
                               const Path& first_file, Inference& inference) {
  std::vector<float> features;
  InferenceSlot& slot = inference.slots()[0];
  ProgressBar progress("reading", std::ssize(files));
  for (int64_t done = 0; done < std::ssize(files); progress.update(done)) {
    const int64_t count = std::min(pictures_at_a_time, std::ssize(files) - done);
    for (int64_t i = 0; i < count; ++i, ++done) {
      Picture picture = read_picture(files[done]);
      require_size_of(first, first_file, picture, files[done]);
      if (picture.channels != first.channels) picture = in_colour(std::move(picture));
      if (picture.channels != first.channels) {
        throw InputError("{} is in colour, but the classifier takes grey images", files[done]);
      }
      for (float& value : picture.values) value /= 255;
      const size_t bytes = picture.values.size() * sizeof(float);
      std::memcpy(&slot.rows[i * bytes], picture.values.data(), bytes);
    }
    inference.run(1);
    for (int64_t i = 0; i < count; ++i) {
      const std::span<const float> row = slot.output(output::generated_features, i);
      features.insert(features.end(), row.begin(), row.end());
    }
  }
  return features;
}

std::vector<Path> set_in(const Path& folder) {
  std::vector<Path> files = list_pictures(folder);
  if (files.size() < 2) throw InputError("{} holds one image, and a set needs many", folder);
  for (Path& file : files) file = folder / file;
  return files;
}

void compare_sets(const Arguments& arguments, const Path& real_folder, const Path& folder,
                  Session& session) {
  FeatureSpec spec{arguments.text("features"),
                   arguments.text_or("job", ""),
                   arguments.text_or("layer", ""),
                   {},
                   "--features"};
  if (arguments.has("size")) spec.size = {arguments.integer("size", 1, 4096, 0)};
  const FeatureNetwork network = open_features(spec);
  const std::vector<Path> real_files = set_in(real_folder);
  const std::vector<Path> files = set_in(folder);
  Picture first = read_picture(real_files[0]);
  if (network.takes_colour()) first = in_colour(std::move(first));
  const Shape shape{first.height, first.width, first.channels};
  const Graph graph = build_feature_extractor(network, shape, pictures_at_a_time);
  start_inference_device(arguments, session);
  if (session.ranks->rank() != 0) return;

  const InferenceRank own(graph, session);
  Inference inference(own.rank(), graph.eval, own.rank().plan.eval, 1,
                      byte_count(shape, DType::f32));
  const int64_t width = graph.eval.output_type(output::generated_features)->columns();
  const std::vector<float> real = features_of(real_files, first, real_files[0], inference);
  const std::vector<float> generated = features_of(files, first, real_files[0], inference);
  const FeatureSet a{real.data(), std::ssize(real_files), width, width};
  const FeatureSet b{generated.data(), std::ssize(files), width, width};
  const double frechet = frechet_distance(a, b);
  const double kernel = kernel_distance(a, b);
  arguments.print(
      Tree::table({{"frechet_distance", frechet},
                   {"kernel_distance", kernel},
                   {"samples", Tree::list_of(Shape{a.rows, b.rows})},
                   {"features", Tree::table({{"classifier", network.identity},
                                             {"width", width},
                                             {"note", distances_caveat}})}}),
      fmt::format("frechet_distance  {:.4f}\n"
                  "kernel_distance   {:.4f}\n"
                  "Between {} and {} images, in {} features of {};\n"
                  "{}.\n",
                  frechet, kernel, a.rows, b.rows, width, network.identity, distances_caveat));
}

void run_compare(const Arguments& arguments, Session& session) {
  const Path reference = arguments.operands(2)[0];
  const Path image = arguments.operands(2)[1];
  const int folders = static_cast<int>(std::filesystem::is_directory(reference)) +
                      static_cast<int>(std::filesystem::is_directory(image));
  if (arguments.has("features")) {
    if (folders < 2) throw InputError("--features compares sets of images; give two folders");
    return compare_sets(arguments, reference, image, session);
  }
  for (const char* name : {"job", "layer", "size", "device", "threads"}) {
    if (arguments.has(name)) throw InputError("--{} goes with --features; drop it", name);
  }
  if (session.ranks->rank() != 0) return;
  if (folders == 2) return compare_pairs(arguments, reference, image);
  if (folders == 1) {
    throw InputError("only one of {} and {} is a folder; give two files or two folders", reference,
                     image);
  }
  const Tree scores = score_pair(reference, image);
  arguments.print(scores, format_scores(scores));
}

}  // namespace

Command compare_command() {
  return {
      .name = "compare",
      .operand = "REFERENCE IMAGE",
      .summary = "Score an image against its reference, or a folder against another",
      .example = "convoy compare original.png restored.png",
      .options = with_device_options(
          {{"features", "RUN", "compare two folders as sets, in this classifier's features"},
           {"job", "FILE", "the classifier's job, for weights that convoy did not train"},
           {"layer", "NAME", "the layer of features (default: what the last dense layer reads)"},
           {"size", "N", "scale the images to this size for the classifier"}}),
      .run_on_ranks = run_compare};
}

}  // namespace convoy::cli
