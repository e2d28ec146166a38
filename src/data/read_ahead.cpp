#include "convoy/data/read_ahead.h"

#include <algorithm>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr int64_t bytes_per_piece = 512 << 10;

std::function<int()> cores_for_passes = [] { return 1; };

/// The memory that a pass may take. It is a share of the dataset within bounds, and the upper bound
/// leaves room for several readers of large chunks.
int64_t allowance_for(const DatasetInfo& info, int64_t each_reader) {
  constexpr int64_t mib = 1 << 20;
  const int64_t most = std::clamp(8 * each_reader, 32 * mib, 256 * mib);
  return std::clamp(info.bytes() / 16, 4 * mib, most);
}

int64_t buffered_row_bytes(const DatasetInfo& info) {
  return bytes_in_row(info.fields());
}

ReadAheadSize usual_size(const Dataset& dataset, const Fields& fields, int64_t longest_run) {
  if (dataset.concurrency() == Concurrency::none) return {};
  const DatasetInfo& info = dataset.info();
  // A piece has about the same size for any fields, so the readers are counted for whole rows.
  const int64_t whole_rows = piece_rows_for(dataset, buffered_row_bytes(info), INT64_MAX);
  const int64_t each = bytes_per_reader(info, whole_rows * buffered_row_bytes(info));
  const int64_t pieces = whole_rows > 0 ? ceil_div(info.rows, whole_rows) : ample_readers;
  const int64_t readers = std::clamp<int64_t>(allowance_for(info, each) / each, 1,
                                              1 + std::min<int64_t>(pieces, ample_readers));
  return {{static_cast<int>(readers), cores_for_passes()},
          piece_rows_for(dataset, bytes_in_row(fields), longest_run)};
}

}  // namespace

void set_read_ahead_cores(std::function<int()> cores) {
  cores_for_passes = std::move(cores);
}

int read_ahead_cores() {
  return cores_for_passes();
}

RowRuns one_run(Range rows) {
  return [rows](int64_t index) { return index == 0 ? rows : Range(); };
}

int64_t piece_rows_for(const Dataset& dataset, int64_t row_bytes, int64_t longest_run) {
  if (dataset.concurrency() != Concurrency::across_reads) return 0;
  const DatasetInfo& info = dataset.info();
  const int64_t rows =
      std::min({bytes_per_piece / std::max<int64_t>(row_bytes, 1), longest_run, info.rows});
  return round_up(std::max<int64_t>(rows, 1), info.chunk_rows);
}

int64_t bytes_per_reader(const DatasetInfo& info, int64_t buffer_bytes) {
  return checked_add(buffer_bytes, info.scratch_bytes + reader_resident_bytes);
}

int64_t read_ahead_bytes(const Dataset& dataset) {
  const DatasetInfo& info = dataset.info();
  const ReadAheadSize size = usual_size(dataset, info.fields(), INT64_MAX);
  return (size.pool.readers - 1) *
         bytes_per_reader(info, size.piece_rows * buffered_row_bytes(info));
}

ReadAhead::ReadAhead(Dataset& dataset, const Fields& fields, RowRuns runs, ReadAheadSize size)
    : dataset_(dataset),
      runs_(std::move(runs)),
      piece_rows_(size.piece_rows),
      pieces_(size.piece_rows > 0 ? size.pool.readers - 1 : 0),
      buffer_(fields, std::ssize(pieces_) * piece_rows_),
      pool_(size.pool, dataset.info().scratch_bytes) {}

ReadAhead::ReadAhead(Dataset& dataset, const Fields& fields, RowRuns runs, int64_t longest_run)
    : ReadAhead(dataset, fields, std::move(runs), usual_size(dataset, fields, longest_run)) {}

/// It joins runs that follow each other, and ends with a chunk of the file.
Range ReadAhead::next_piece() {
  if (unread_.empty()) {
    unread_ = runs_(next_run_);
    if (unread_.empty()) return {};
    ++next_run_;
  }
  const int64_t chunk = info().chunk_rows;
  const int64_t end = (unread_.begin + piece_rows_) / chunk * chunk;
  for (; unread_.end < end; ++next_run_) {
    const Range next = runs_(next_run_);
    if (next.empty() || next.begin != unread_.end) break;
    unread_.end = next.end;
  }
  const Range piece{unread_.begin, std::min(end, unread_.end)};
  unread_.begin = piece.end;
  return piece;
}

void ReadAhead::start_reads() {
  for (; started_ - used_ < std::ssize(pieces_); ++started_) {
    const int64_t index = started_ % std::ssize(pieces_);
    const Range rows = next_piece();
    if (rows.empty()) return;
    Piece& piece = pieces_[index] = {.rows = rows, .place = index * piece_rows_};
    piece.ticket = pool_.submit([this, &piece](int) {
      try {
        dataset_.read(piece.rows, buffer_, piece.place);
      } catch (const Error&) {
        piece.has_failed = true;  // Its rows are read again as they are asked for.
      }
    });
  }
}

void ReadAhead::read(Range rows, RowBuffer& out, int64_t first) {
  const auto read_now = [&](Range part) {
    pool_.run_here([&](int) { dataset_.read(part, out, first); });
  };
  if (pieces_.empty()) return read_now(rows);
  while (!rows.empty()) {
    start_reads();
    const Piece& piece = pieces_[used_ % std::ssize(pieces_)];
    const Range part = intersect(rows, piece.rows);
    ensure(used_ < started_ && part.begin == rows.begin && !part.empty(),
           "rows are read in the order that was announced");
    pool_.wait(piece.ticket);
    if (piece.has_failed) {
      read_now(part);
    } else {
      const int64_t place = piece.place + part.begin - piece.rows.begin;
      out.copy_rows(first, buffer_, {place, place + part.size()});
    }
    first += part.size();
    rows.begin = part.end;
    if (part.end == piece.rows.end) ++used_;
  }
}

}  // namespace convoy
