// Writes dataset files of images with their masks, as docs/format-reference.md describes them.
#pragma once

#include "convoy/data/cases.h"
#include "convoy/data/dataset_writer.h"

namespace convoy {

/// A case in the form in which it is stored. Threads can prepare several at once.
struct PreparedCase;

/// The files appear under their names only on publish(). Failures throw Error.
class CaseWriter {
 public:
  struct Split {
    std::string name;
    std::vector<Case> cases;
    std::vector<std::string> groups;  ///< One for each case, or none.
    bool has_masks = true;            ///< A competition's test split has none.
  };

  /// `header` has no splits of its own. Masks hold the numbers of its classes, or `no_class`.
  CaseWriter(const Path& path, DatasetHeader header, const CaseFormat& format,
             std::vector<Split> splits);
  ~CaseWriter();

  /// Marks a position that is neither trained on nor scored.
  static constexpr uint16_t no_class = UINT16_MAX;

  /// Any thread may call this. `image` has the writer's format, and `mask` is empty in a split
  /// without masks.
  std::shared_ptr<const PreparedCase> prepare(Image image, std::vector<uint16_t> mask) const;

  /// Each case is written once, in any order. The same order gives the same bytes.
  void write(size_t split, int64_t index, const PreparedCase& prepared);

  /// As DatasetWriter has them.
  void add_to_record(std::string_view key, Tree value);
  void publish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convoy
