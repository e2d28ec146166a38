#include "convoy/eval/image_pairs.h"

#include <cmath>
#include <map>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/base/progress.h"
#include "convoy/eval/quality/image_quality.h"
#include "convoy/io/image/pictures.h"

namespace convoy {
namespace {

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

}  // namespace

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

ImageScores score_image(const Path& reference_file, const Path& image_file) {
  Picture reference = read_picture(reference_file);
  Picture image = read_picture(image_file);
  require_size_of(reference, reference_file, image, image_file);
  if (reference.channels != image.channels) {
    reference = in_colour(std::move(reference));
    image = in_colour(std::move(image));
  }
  ImageScores scores;
  for (const QualityMeasure& measure : quality_measures()) {
    const bool suits = reference.channels == image.channels &&
                       measure.suits(image.height, image.width, image.channels);
    scores.push_back(suits ? measure.score(reference, image) : NAN);
  }
  return scores;
}

FolderScores score_folder(const Path& reference_folder, const Path& folder) {
  const std::map<Path, Path> references = pictures_by_stem(reference_folder);
  const std::map<Path, Path> images = pictures_by_stem(folder);
  require_partners(references, images, folder);
  require_partners(images, references, reference_folder);
  FolderScores result{ImageScores(quality_measures().size())};
  ProgressBar progress("comparing", std::ssize(images));
  for (const auto& [stem, file] : images) {
    const ImageScores scores = score_image(references.at(stem), file);
    for (size_t i = 0; i < scores.size(); ++i) result.means[i] += scores[i];
    result.pairs.emplace_back(stem, scores);
    progress.update(std::ssize(result.pairs));
  }
  for (double& mean : result.means) mean /= static_cast<double>(images.size());
  return result;
}

}  // namespace convoy
