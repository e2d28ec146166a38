#include "convoy/model/images.h"
#include "convoy/model/modules.h"
#include "convoy/ops/ops.h"
#include "layers/layer.h"
#include "pictures.h"

namespace convoy {
namespace {

template <class... Values>
[[noreturn]] void refuse_features(const FeatureNetwork& features,
                                  fmt::format_string<const Values&...> problem,
                                  const Values&... values) {
  throw JobError("{}: features: {}", features.spec.origin, fmt::format(problem, values...));
}

/// Grey is repeated for a classifier of colour.
ValueId with_its_channels(Builder& builder, const FeatureNetwork& features, ValueId pictures) {
  if (!features.takes_colour() || builder.type(pictures).columns() != 1) return pictures;
  return builder.apply(ops::concat(), {pictures, pictures, pictures});
}

ValueId with_its_size(Builder& builder, const FeatureNetwork& features, ValueId pictures) {
  Shape size = features.spec.size;
  const size_t axes = builder.type(pictures).shape.size() - 2;
  if (size.size() == 1) size.resize(axes, size[0]);
  if (!size.empty() && size.size() != axes) {
    refuse_features(features, "'size' needs one value, or one for each of {} axes", axes);
  }
  return add_resize(builder, pictures, size, true);
}

std::vector<double> for_each_channel(const FeatureNetwork& features, std::vector<double> values,
                                     int64_t channels) {
  if (values.size() == 1) values.resize(channels, values[0]);
  if (std::ssize(values) == channels) return values;
  refuse_features(features, "the classifier normalises {} channels, but the images have {}",
                  values.size(), channels);
}

void make_constant(const FeatureNetwork& features, const Shape& input, Variable& variable) {
  const std::string name = variable.name.substr(features_prefix.size());
  const auto found = features.shapes.find(name);
  if (found == features.shapes.end()) {
    refuse_features(features,
                    "{} has no tensor {}; give the job whose layers have the file's names",
                    features.spec.weights, name);
  }
  if (!found->second.empty() && found->second != stored_shape(variable)) {
    refuse_features(features,
                    "{} has {} as {}, but images of {} need {}; give the 'size' that the "
                    "classifier was trained on, and its channels",
                    features.spec.weights, name, format_shape(found->second),
                    format_shape({input.begin() + 1, input.end()}),
                    format_shape(stored_shape(variable)));
  }
  variable.role = Variable::Role::constant;
  variable.rule = nullptr;
  variable.initialise = [read = features.read, name](std::span<float> values) {
    read(name, values);
  };
}

}  // namespace

bool FeatureNetwork::takes_colour() const {
  if (const auto& module = classifier.network.module) {
    const Shape image = sample_shape_of(*module);
    return image.size() > 1 && image.back() == 3;
  }
  const auto filter = shapes.find(classifier.network.layers[0].name + ".weight");
  return classifier.mean.size() == 3 ||
         (filter != shapes.end() && filter->second.size() > 2 && filter->second[1] == 3);
}

ValueId add_features(Builder& builder, const FeatureNetwork& features, ValueId pictures) {
  builder.program().begin_layer("features");
  ValueId x = with_its_channels(builder, features, with_its_size(builder, features, pictures));
  const Shape input = builder.type(x).shape;
  x = add_normalising(builder, x,
                      for_each_channel(features, features.classifier.mean, input.back()),
                      for_each_channel(features, features.classifier.std, input.back()));

  builder.use = {.prefix = std::string(features_prefix),
                 .adapt = [&](Variable& variable) { make_constant(features, input, variable); }};
  NetworkSpec network = features.classifier.network;
  try {
    x = open_network(network)->features(builder, {{"input", x}}, features.spec.layer);
  } catch (const JobError&) {
    throw;
  } catch (const InputError& error) {
    refuse_features(features, "{}", error.what());
  }
  builder.use = {};
  return builder.type(x).shape.size() == 2 ? x : builder.apply(ops::global_average_pool(), {x});
}

Graph build_feature_extractor(const FeatureNetwork& features, const Shape& image,
                              int64_t micro_batch) {
  Graph graph{.micro_batch = micro_batch};
  Builder builder(graph, Mode::eval, 0);
  builder.program().output(output::generated_features,
                           add_features(builder, features, builder.feed({field::image, image})));
  graph.eval = std::move(builder.program());
  return graph;
}

}  // namespace convoy
