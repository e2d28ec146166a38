// Every kernel, for the engines to compile.
#pragma once

#include "convoy/kernels/activation.h"
#include "convoy/kernels/axis_mix.h"
#include "convoy/kernels/batch_norm.h"
#include "convoy/kernels/colour_jitter.h"
#include "convoy/kernels/dropout.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/group_norm.h"
#include "convoy/kernels/images.h"
#include "convoy/kernels/loss.h"
#include "convoy/kernels/loss_scale.h"
#include "convoy/kernels/noise.h"
#include "convoy/kernels/norm_rectify.h"
#include "convoy/kernels/norm_relu_pool.h"
#include "convoy/kernels/point_loss.h"
#include "convoy/kernels/pool.h"
#include "convoy/kernels/recurrent.h"
#include "convoy/kernels/resized_crop.h"
#include "convoy/kernels/rotation.h"
#include "convoy/kernels/softmax_tiles.h"
#include "convoy/kernels/sums.h"
#include "convoy/kernels/tokens.h"
#include "convoy/kernels/update.h"

namespace convoy::kernels {

using AugmentKernels = decltype(ColourJitterKernels() + ResizedCropKernels() + RotationKernels());

using AllKernels =
    decltype(ActivationKernels() + AugmentKernels() + AxisMixKernels() + BatchNormKernels() +
             DropoutKernels() + ElementwiseKernels() + GroupNormKernels() + ImageKernels() +
             LossKernels() + NoiseKernels() + NormRectifyKernels() + NormReluPoolKernels() +
             PointLossKernels() + PoolKernels() + RecurrentKernels() + SumKernels() +
             TokenKernels() + UpdateKernels() + HalfKernels() + SoftmaxTileKernels() +
             LossScaleKernels());

}  // namespace convoy::kernels
