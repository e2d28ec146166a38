// Reading rows whose order is known in advance, with several reads in flight.
#pragma once

#include <functional>

#include "convoy/data/dataset.h"
#include "convoy/io/read_pool.h"

namespace convoy {

/// Gives the runs of rows that will be read, by their index from 0, and then an empty one.
using RowRuns = std::function<Range(int64_t index)>;

/// For a pass over `rows` in order.
RowRuns one_run(Range rows);

struct ReadAheadSize {
  ReadPoolSize pool;
  int64_t piece_rows = 0;  ///< Each of the pool's threads has a buffer for so many rows.
};

/// Says on how many cores a ReadAhead that chooses its own size may decode, in this whole process.
/// Until then that is one. It is a function, since most commands need not take the time to count
/// their cores. No other thread may be making a ReadAhead.
void set_read_ahead_cores(std::function<int()> cores);
int read_ahead_cores();

/// How many rows of `row_bytes` make a read that is large enough, in whole chunks of the file. It
/// is 0 where the dataset gains nothing from several reads at once.
int64_t piece_rows_for(const Dataset& dataset, int64_t row_bytes, int64_t longest_run);

/// What each reader of a pool holds, if it has a buffer of `buffer_bytes` for rows.
int64_t bytes_per_reader(const DatasetInfo& info, int64_t buffer_bytes);

/// The most memory that ReadAhead's own choice of size takes, beyond what any read of it does.
int64_t read_ahead_bytes(const Dataset& dataset);

/// Stands in for a dataset, for one thread that reads exactly the rows of `runs`, in their order,
/// into buffers with exactly `fields`. An error comes from the read that asks for the bad row.
class ReadAhead final : public Dataset {
 public:
  ReadAhead(Dataset& dataset, const Fields& fields, RowRuns runs, ReadAheadSize size);

  /// With a size that suits the dataset, and runs of up to `longest_run` rows.
  ReadAhead(Dataset& dataset, const Fields& fields, RowRuns runs, int64_t longest_run = INT64_MAX);

  const DatasetInfo& info() const override { return dataset_.info(); }
  void read(Range rows, RowBuffer& out, int64_t first) override;
  void limit_labels(int64_t count) override { dataset_.limit_labels(count); }

  ReaderSeconds seconds() const { return pool_.seconds(); }

 private:
  struct Piece {
    Range rows;
    int64_t place = 0;  ///< Its first row in the buffer.
    int64_t ticket = 0;
    bool has_failed = false;
  };

  Range next_piece();
  void start_reads();

  Dataset& dataset_;
  RowRuns runs_;
  int64_t piece_rows_;
  int64_t next_run_ = 0;
  Range unread_;  // This is what is left of the runs before next_run_.

  std::vector<Piece> pieces_;  // This is a ring. Without pieces, reads pass straight through.
  int64_t started_ = 0;
  int64_t used_ = 0;
  RowBuffer buffer_;
  ReadPool pool_;  // It comes last, since its tasks use the other members.
};

}  // namespace convoy
