#pragma once

#include "convoy/model/model.h"
#include "convoy/model/network.h"

namespace convoy {

/// The names of the classifier's layers start with this.
constexpr std::string_view features_prefix = "features/";

/// Passes pictures from 0 to 1 through the classifier, whose weights become constants, and returns
/// [sample, feature]. Throws InputError.
ValueId add_features(Builder& builder, const FeatureNetwork& features, ValueId pictures);

}  // namespace convoy
