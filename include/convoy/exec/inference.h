// Running a program that only reads the variables, and fetching its outputs.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "convoy/data/dataset.h"
#include "convoy/exec/rank.h"

namespace convoy {

class Feeder;

/// One micro-batch on the host: the rows that a program is fed, and the outputs that it gave.
struct InferenceSlot {
  RowBuffer rows;
  kernels::SlotInfo info;
  std::map<std::string, std::vector<std::byte>, std::less<>> outputs;

  /// Reads the dataset's `range` into `rows` from `first` on, and turns the rows after those into
  /// padding. Throws InputError if the dataset lacks a field.
  void read(Dataset& dataset, Range range, int64_t first = 0);

  /// Cuts an output into `samples` equal parts, and returns the one numbered `sample`.
  template <class T = float>
  std::span<const T> output(std::string_view name, int64_t sample, int64_t samples) const {
    const std::vector<std::byte>& bytes = outputs.find(name)->second;
    const size_t count = bytes.size() / sizeof(T) / samples;
    return {reinterpret_cast<const T*>(bytes.data()) + sample * count, count};
  }

  template <class T = float>
  std::span<const T> output(std::string_view name, int64_t sample) const {
    return output<T>(name, sample, rows.rows());
  }
};

class Inference {
 public:
  /// Prepares one slot for each of the rank's first `lanes` lanes. The slots hold `fields`, or if
  /// none are given, those that the program reads.
  Inference(const Rank& rank, const Program& program, const ProgramPlan& plan, int64_t lanes,
            const Fields& fields = {});
  ~Inference();

  std::span<InferenceSlot> slots() { return slots_; }

  /// Runs the first `count` slots side by side, and returns when their outputs have arrived. What a
  /// program carries lasts until anything else runs on the lane.
  void run(size_t count);

  /// The host memory of a slot that holds the program's own fields.
  static int64_t slot_bytes(const Program& program, int64_t micro_batch);

 private:
  struct PreparedLane;

  const Rank& rank_;
  const Program& program_;
  std::unique_ptr<Feeder> feeder_;
  std::vector<PreparedLane> lanes_;
  std::vector<InferenceSlot> slots_;
};

}  // namespace convoy
