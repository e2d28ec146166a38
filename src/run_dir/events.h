// TensorBoard's event files: TFRecord frames around `Event` protocol buffers.
#pragma once

#include <fstream>

#include "convoy/base/files.h"

namespace convoy {

/// What a file starts with. It tells a reader that is still open to forget all earlier files.
std::string opening_events(double time);

/// One line of metrics.jsonl, as scalars named "<kind>/<metric>". An undefined metric is NaN.
std::string metrics_event(double time, const Tree& record);

/// Empty if `png` is not one.
std::string grid_event(double time, int64_t step, std::string_view png);

/// Finds when steps were logged, in a file made of the above. It may be absent or cut off.
class EventTimes {
 public:
  explicit EventTimes(const Path& file);

  /// Steps must not fall from call to call. Past the file's end this is its last time, or now.
  double time_of(int64_t step);

 private:
  bool read_next();

  std::ifstream file_;
  int64_t step_ = 0;
  double time_;
};

}  // namespace convoy
