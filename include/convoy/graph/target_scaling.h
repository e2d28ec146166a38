#pragma once

namespace convoy {

/// The name of the variable [2, target] by which a regression standardises its targets. Its first
/// row has their means, and its second their deviations, which are 0 for constant targets. It is
/// state, and no weight. The task declares it, and whoever has the data or a trained model fills
/// it.
constexpr const char* target_scaling_variable = "target_scaling";

}  // namespace convoy
