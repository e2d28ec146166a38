#include "convoy/session/compare.h"

#include <algorithm>

#include "convoy/base/progress.h"
#include "convoy/eval/quality/distances.h"
#include "convoy/eval/quality/image_quality.h"
#include "convoy/exec/inference.h"
#include "convoy/io/image/pictures.h"
#include "convoy/session/trained.h"
#include "inference_rank.h"

namespace convoy {
namespace {

constexpr int64_t pictures_at_a_time = 8;

/// Returns [file, feature]. The pictures must be the size of `first`, which has the graph's
/// channels.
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
      std::ranges::copy(picture.values, slot.rows.find<float>(field::image, i));
    }
    inference.run(1);
    for (int64_t i = 0; i < count; ++i)
      append(features, slot.output(output::generated_features, i));
  }
  return features;
}

std::vector<Path> set_in(const Path& folder) {
  const std::vector<Path> names = list_pictures(folder);
  if (names.size() < 2) throw InputError("{} holds one image, and a set needs many", folder);
  return transformed(names, [&](const Path& name) { return folder / name; });
}

SetDistances compare_sets(Session& session, const CompareOptions& options,
                          const FeatureSpec& spec) {
  const FeatureNetwork network = open_features(spec);
  const std::vector<Path> real_files = set_in(options.reference);
  const std::vector<Path> files = set_in(options.image);
  Picture first = read_picture(real_files[0]);
  if (network.takes_colour()) first = in_colour(std::move(first));
  const Shape shape{first.height, first.width, first.channels};
  const Graph graph = build_feature_extractor(network, shape, pictures_at_a_time);
  start_inference_device(options.device, session);
  if (!session.is_first()) return {};

  const InferenceRank own(graph, session);
  Inference inference(own.rank(), graph.eval, own.rank().plan.eval, 1);
  const int64_t width = graph.eval.output_type(output::generated_features)->columns();
  const std::vector<float> real = features_of(real_files, first, real_files[0], inference);
  const std::vector<float> generated = features_of(files, first, real_files[0], inference);
  const FeatureSet a{real.data(), std::ssize(real_files), width, width};
  const FeatureSet b{generated.data(), std::ssize(files), width, width};
  return {frechet_distance(a, b), kernel_distance(a, b), a.rows, b.rows, network.identity, width};
}

/// Adds each score to `table`, under its measure's name.
Tree with_scores(Tree table, const ImageScores& scores) {
  for (size_t i = 0; i < scores.size(); ++i) table.set(quality_measures()[i].name, scores[i]);
  return table;
}

}  // namespace

CompareResult compare(Session& session, const CompareOptions& options) {
  const int folders = static_cast<int>(std::filesystem::is_directory(options.reference)) +
                      static_cast<int>(std::filesystem::is_directory(options.image));
  if (options.features) {
    if (folders < 2) throw InputError("--features compares sets of images; give two folders");
    return compare_sets(session, options, *options.features);
  }
  if (!session.is_first()) return {};
  if (folders == 0) return score_image(options.reference, options.image);
  if (folders == 2) return score_folder(options.reference, options.image);
  throw InputError("only one of {} and {} is a folder; give two files or two folders",
                   options.reference, options.image);
}

Tree to_tree(const CompareResult& result) {
  if (const auto* scores = std::get_if<ImageScores>(&result))
    return with_scores(Tree::table(), *scores);
  if (const auto* sets = std::get_if<SetDistances>(&result)) {
    const Tree features = Tree::table(
        {{"classifier", sets->classifier}, {"width", sets->width}, {"note", distances_caveat}});
    return Tree::table({{"frechet_distance", sets->frechet},
                        {"kernel_distance", sets->kernel},
                        {"samples", Tree::list_of(Shape{sets->references, sets->images})},
                        {"features", features}});
  }
  const auto& folder = std::get<FolderScores>(result);
  Tree tree = with_scores(Tree::table({{"samples", folder.pairs.size()}}), folder.means);
  Tree& images = tree.set("images", Tree::list());
  for (const auto& [name, scores] : folder.pairs)
    images.push(with_scores(Tree::table({{"name", name}}), scores));
  return tree;
}

}  // namespace convoy
