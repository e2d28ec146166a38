// Running a program that only reads the variables, and fetching its outputs.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "convoy/data/dataset.h"
#include "convoy/exec/rank.h"

namespace convoy {

class Feeder;

/// The label of a row that fills up a micro-batch, and counts for nothing.
constexpr int32_t padding_label = -1;

/// One lane's micro-batch, on the host.
struct InferenceSlot {
  std::vector<std::byte> rows;
  std::vector<int32_t> labels;
  kernels::SlotInfo info;
  std::map<std::string, std::vector<std::byte>, std::less<>> outputs;

  /// Reads the dataset's `range` as this slot's rows from `first` on.
  void read(Dataset& dataset, Range range, int64_t first = 0);
  /// Makes padding of the rows from `first` on.
  void pad(int64_t first);

  /// One sample's part of an output, or with `samples` of 1 all of it.
  template <class T = float>
  std::span<const T> output(std::string_view name, int64_t sample, int64_t samples) const {
    const std::vector<std::byte>& bytes = outputs.find(name)->second;
    const size_t count = bytes.size() / sizeof(T) / samples;
    return {reinterpret_cast<const T*>(bytes.data()) + sample * count, count};
  }

  template <class T = float>
  std::span<const T> output(std::string_view name, int64_t sample) const {
    return output<T>(name, sample, std::ssize(labels));
  }
};

class Inference {
 public:
  /// For the rank's first `lanes` lanes, and rows of `row_bytes`.
  Inference(const Rank& rank, const Program& program, const ProgramPlan& plan, int64_t lanes,
            int64_t row_bytes);
  ~Inference();

  std::span<InferenceSlot> slots() { return slots_; }

  /// Runs the first `count` slots side by side, and returns when their outputs have arrived. What a
  /// program carries lasts until anything else runs on the lane.
  void run(size_t count);

  /// What each lane holds on the host.
  static int64_t slot_bytes(const Program& program, int64_t micro_batch, int64_t row_bytes);

 private:
  struct PreparedLane;

  const Rank& rank_;
  const Program& program_;
  std::unique_ptr<Feeder> feeder_;
  std::vector<PreparedLane> lanes_;
  std::vector<InferenceSlot> slots_;
};

}  // namespace convoy
