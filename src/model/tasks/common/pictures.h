// From a network's images to what the host scores and shows.
#pragma once

#include "task.h"

namespace convoy {

/// Undoes [data]'s mean and std, which leaves 0 for black and 1 for white.
ValueId add_picture(Builder& builder, const TaskBuilder& task, ValueId images);

/// Throws InputError unless the network's `images` are like `wanted`.
void require_images_like(const Builder& builder, TaskBuilder& task, size_t network, ValueId images,
                         ValueId wanted);

/// Throws InputError if the task's loss is bce, and normalising takes pixels out of 0..1.
void require_unit_pixels(TaskBuilder& task);

/// In an eval program, has the host score `images` against `reference`, where pixels have a range.
void score_pictures(Builder& builder, const TaskBuilder& task, ValueId images, ValueId reference);

/// Has the host measure the distances between the two sets of images, in the task's features.
void score_sets(Builder& builder, TaskBuilder& task, ValueId generated, ValueId real);

/// Adds a picture of each of the `panels` to a sample program.
void show(Builder& builder, const TaskBuilder& task, const ValueIds& panels);

/// The names of the classifier's layers start with this.
constexpr std::string_view features_prefix = "features/";

/// Passes pictures from 0 to 1 through the classifier, whose weights become constants, and returns
/// [sample, feature]. Throws InputError.
ValueId add_features(Builder& builder, const FeatureNetwork& features, ValueId pictures);

}  // namespace convoy
