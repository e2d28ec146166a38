// What the rows of torch.nn's layers share.
#pragma once

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/ops/resample.h"
#include "import/composed.h"

namespace convoy::aten {

/// A value [sample, positions..., channel] as the tensor [sample, channel, positions...].
Tensor from_channels_last(Builder& builder, ValueId value);

/// Applies `layer` to an x that has so many spatial axes. A lone sample gets a batch's axis for it.
Tensor as_batch(const Tensor& x, size_t axes, const std::function<Tensor(const Tensor&)>& layer);

/// An argument with a number for each spatial axis, or one for all. An empty list is a missing one.
Shape per_spatial_axis(const Call& call, std::string_view name, size_t axes, int64_t least,
                       const std::optional<Shape>& fallback = {});

/// The order in which a value holds x with its last axis innermost, and the others as they lie.
Order features_last(const Tensor& x);

std::optional<Tensor> optional_tensor(const Call& call, std::string_view name);

/// The value of a vector with an element for each channel, such as a bias.
ValueId channel_vector(Builder& builder, const Tensor& vector, int64_t channels);

/// Maps one axis of x, as ops::resample() does. The result keeps x's order.
Tensor resample(Builder& builder, const Tensor& x, int64_t axis, const ops::Taps& taps);

/// Calls taps_of() for each of so many output positions. Throws InputError if they are too many.
ops::Taps make_taps(int64_t outputs, const std::function<std::vector<ops::Tap>(int64_t)>& taps_of);

/// As F.linear.
Tensor apply_linear(Builder& builder, const Tensor& x, const Tensor& weight,
                    const std::optional<Tensor>& bias);

/// The share that the node drops in this pass. It is 0 unless the node trains.
double dropped_share(const Call& call, double probability, bool train);

/// Drops that share of x. `purpose` tells apart several masks of one node.
Tensor apply_dropout(const Call& call, const Tensor& x, double share,
                     const std::string& purpose = "");

}  // namespace convoy::aten
