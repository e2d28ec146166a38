#pragma once

#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/job/section.h"

namespace convoy {

/// Counts the copies that blocks and sweeps make, by which a short file could fill any memory.
class Expansion {
 public:
  /// Call it for each copy. Past the limit it fails at `place`.
  void count(const Tree& copied, const Section& place) {
    bytes_ += sizeof(Tree) + (copied.is(Tree::Kind::text) ? copied.text().size() : 0);
    for (const std::string& key : copied.keys()) bytes_ += key.size();
    if (bytes_ > input_limit::expanded_job_bytes) {
      place.fail(
          "with its blocks, repeats and sweeps written out, the job is over the limit of {}; "
          "repeat less, or repeat shorter values",
          format_bytes(input_limit::expanded_job_bytes));
    }
    for (const Tree& item : copied.items()) count(item, place);
  }

 private:
  size_t bytes_ = 0;
};

}  // namespace convoy
