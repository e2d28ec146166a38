// Running a program on all windows of a dataset, with the ranks sharing the work.
#pragma once

#include <functional>

#include "convoy/exec/inference.h"
#include "stitcher.h"

namespace convoy {

class ProgressBar;

/// Each case has an *owner*, the rank that stitches it. A rank that owns no case helps an owner: it
/// computes some of that rank's micro-batches, and sends it the outputs.
///
/// Micro-batches are cut from the rows of all cases, whoever owns them. One that lies across two
/// owners is computed by both, so a window has the same neighbours for any number of ranks.
class CaseOwners {
 public:
  /// The first `owners` ranks get runs of cases with about equally many windows.
  CaseOwners(const WindowLayout& layout, int owners) : layout_(layout), owners_(owners) {}

  Range cases_of(int rank) const;
  Range rows_of(int rank) const;
  /// The owner that a rank computes for, which may be the rank itself.
  int owner_served_by(int rank) const;

 private:
  int64_t first_case_from(int64_t row) const;

  const WindowLayout& layout_;
  int owners_;
};

/// Each rank has filled the rows part_of(rank) of a `table` with `width` values in a row. All ranks
/// call this together, and the first then has all rows.
template <class Value, class PartOf>
void collect_rows(Communicator& ranks, std::vector<Value>& table, int64_t width,
                  const PartOf& part_of) {
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (int rank = 1; rank < ranks.size(); ++rank) {
    const Range part = part_of(rank);
    if (part.empty() || width == 0) continue;
    auto* first = reinterpret_cast<std::byte*>(&table[part.begin * width]);
    const int64_t bytes = part.size() * width * int64_t{sizeof(Value)};
    if (ranks.rank() == 0) receives.push_back({rank, first, bytes});
    if (ranks.rank() == rank) sends.push_back({0, first, bytes});
  }
  ranks.exchange(sends, receives);
}

/// One pass over the windows of a dataset. Its callbacks are called in order, for the rank's own
/// cases and one at a time. Beside a GPU that is on another thread, while the GPU goes on.
struct WindowPass {
  const char* stitched = "";  ///< The name of the program's output to stitch.
  WindowOutput output;
  int threads = 1;
  ProgressBar* progress = nullptr;  ///< It is told how many of all rows are done.

  /// Optional. It gets each micro-batch whose first row belongs to one of the rank's cases.
  std::function<void(int64_t micro_batch, const InferenceSlot& outputs)> on_micro_batch;
  /// It gets each answer, with the outputs in which `sample` is the case's last window.
  std::function<void(const StitchedCase&, const InferenceSlot& outputs, int64_t sample)> on_case;

  /// All ranks call this together. `inference` runs the graph's eval program.
  void run(const Rank& rank, Inference& inference, Dataset& windows,
           const CaseOwners& owners) const;
};

}  // namespace convoy
