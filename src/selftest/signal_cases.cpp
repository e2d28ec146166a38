// The rows for tables of features and for signals.
#include <cmath>

#include "convoy/ops/features.h"
#include "table.h"

namespace convoy::selftest {

void add_signal_cases(Table& t) {
  const Input features{.type = {{2, 3}}, .listed = {1.5F, NAN, -2, NAN, 4, 0.25F}};
  t.op("normalise_features", {features, constants({3}), constants({3}, 0.5, 2)},
       ops::normalise_features(), "((a - b) * c).nan_to_num()");

  const Input signals = floats({3, 19, 4});
  t.layer("conv", signals, "channels=6, kernel=5, stride=2, padding=2");
  t.layer("conv_transpose", signals, "channels=3, kernel=4, stride=2, padding=1");
  t.layer("max_pool", signals, "kernel=3, stride=2, padding=1");
  t.layer("avg_pool", signals, "kernel=2");
  t.layer("global_avg_pool", signals);
}

}  // namespace convoy::selftest
