// What training and `convoy new` need to know of a whole case, so that they read only patches.
#pragma once

#include <span>

#include "convoy/base/hash.h"
#include "convoy/data/cases.h"

namespace convoy {

/// How many positions are sampled from a case of these extents. Changing it changes the format.
int64_t sample_size(const Extents& extents);

/// Where each case's sample starts in an array of all samples, and then where the last one ends.
std::vector<int64_t> sample_starts(std::span<const Case> cases);

struct CaseSummary {
  std::vector<ChannelStatistics> channels;
  std::vector<int64_t> class_positions;  ///< It ends with the highest class that occurs.

  /// [sample_size()]: positions, counted line by line. The case's classes above 0 take turns in it.
  /// All are -1 if there is no such class.
  std::vector<int32_t> foreground;

  /// [sample_size(), channels]: the image's values at other random positions of those classes, or
  /// without a mask at any positions. All are NaN if there is no such position.
  std::vector<float> values;

  std::string image_hash;
  std::string extra_hash;
};

/// The sums over some cases' summaries, which do not depend on the order of adding.
struct SummaryTotals {
  /// The case is number `index` of those.
  void add(int64_t index, const Case& source, const CaseSummary& summary);
  /// The first case of `part` is number `first` of those.
  void add(int64_t first, const SummaryTotals& part);

  std::vector<double> class_positions;
  RowsHash images;  ///< It covers the extents and spacings too.
  RowsHash extras;
};

/// Sums up each channel of an image that comes in pieces. Their sizes do not change the result.
class ChannelSums {
 public:
  ChannelSums(int64_t channels, DType type) : sums_(channels), type_(type) {}

  void add(const std::byte* pixels, int64_t positions);
  std::vector<ChannelStatistics> statistics() const;

 private:
  /// The sums are of distances from the first value, since plain squares would cancel far from 0.
  struct Sums {
    double first = 0;
    double distances = 0;
    double squares = 0;
    double lowest = 0;
    double highest = 0;
  };

  template <class Value>
  void add_as(const std::byte* pixels, int64_t positions);

  std::vector<Sums> sums_;
  DType type_;
  int64_t positions_ = 0;
};

/// The statistics of one channel over several cases.
class PooledStatistics {
 public:
  void add(const ChannelStatistics& part, int64_t positions);
  const ChannelStatistics& statistics() const { return all_; }

 private:
  ChannelStatistics all_;
  double positions_ = 0;
};

/// Makes the summary of a case that comes in pieces, line by line. Their sizes do not change it.
class Summariser {
 public:
  Summariser(const CaseFormat& format, const Extents& extents);

  /// The next `positions` of the image, and of the format's extra if it has one.
  void add(const std::byte* pixels, const std::byte* extra, int64_t positions);

  CaseSummary finish() const;

 private:
  /// Counts a position of the class, and keeps it if that is above 0 and chance has it.
  void add_class_position(int64_t label, int64_t position);
  /// Keeps the pixel's values if chance has it.
  void add_values(const std::byte* pixels, int64_t position);

  CaseFormat format_;
  int64_t sample_size_;
  int64_t positions_ = 0;
  ChannelSums sums_;
  Hasher image_hash_;
  Hasher extra_hash_;
  std::vector<int64_t> class_positions_;
  std::vector<std::vector<int32_t>> kept_positions_;  // There is a reservoir for each class,
  std::vector<float> kept_values_;                    // and one for the values.
  int64_t offered_values_ = 0;
};

}  // namespace convoy
