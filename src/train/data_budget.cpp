#include "convoy/train/data_budget.h"

#include <algorithm>

#include "convoy/base/units.h"

namespace convoy {
namespace {

/// The default cache for data of which an epoch would fetch each chunk several times. It is taken
/// only for data that is large enough for that to cost time.
constexpr int64_t most_chunk_saving_bytes = int64_t{4} << 30;
constexpr int64_t least_chunk_saving_bytes = 16 << 20;

/// Below this, HDF5 spends far longer on finding a chunk than on copying it.
constexpr int64_t least_efficient_chunk_bytes = 256;

/// Any way of reading less than this is quick.
constexpr int64_t least_slow_bytes = 1 << 20;

/// How many times an epoch fetches each chunk without a cache of rows, roughly. 1 where the
/// dataset's own buffers prevent more.
int64_t fetches_per_chunk(const TrainingData& data, int ranks) {
  const DatasetInfo& info = data.train->info();
  const OrderSpec& order = data.order;
  const int64_t rows_in_use = order.shuffle ? info.rows : info.chunk_rows;
  if (rows_in_use * order.row_bytes <= info.reading_bytes) return 1;
  return ceil_div(info.chunk_rows, order.shuffle
                                       ? RowOrder(order).block_rows()
                                       : ceil_div(order.slots, ranks) * order.micro_batch);
}

int64_t sweeps_per_epoch(const TrainingData& data, int ranks, int64_t cached_rows) {
  return Loader::sweeps_per_epoch(data.order, ceil_div(data.order.slots, ranks), cached_rows);
}

/// Whichever fetches fewer chunks.
CacheUse best_cache_use(const TrainingData& data, int ranks, int64_t cached_rows) {
  if (!data.order.shuffle) return CacheUse::first_rows;
  const double uncached =
      1 - static_cast<double>(cached_rows) / static_cast<double>(data.order.rows);
  const double fetches = uncached * static_cast<double>(fetches_per_chunk(data, ranks));
  return static_cast<double>(sweeps_per_epoch(data, ranks, cached_rows)) < fetches
             ? CacheUse::sweeps
             : CacheUse::first_rows;
}

int64_t default_data_memory(const TrainingData& data, int ranks, int64_t least_bytes) {
  const DatasetInfo& train = data.train->info();
  if (train.bytes() < least_chunk_saving_bytes || fetches_per_chunk(data, ranks) == 1) {
    return std::max(std::min(ceil_div(train.bytes(), ranks), most_default_data_bytes), least_bytes);
  }
  const int64_t share =
      checked_mul(ceil_div(train.rows, ranks), Loader::bytes_per_cached_row(data.order));
  return least_bytes + std::min(share, most_chunk_saving_bytes);
}

/// Small reads need many in flight to hide their round trips, and large ones a few. Compressed rows
/// need enough readers to keep each core decoding while as many others wait for the file system.
int useful_readers(const TrainingData& data, int ranks, int64_t each_bytes) {
  constexpr int64_t bytes_for_large_reads = 512 << 20;
  constexpr int64_t most_threads = 128;
  const DatasetInfo& info = data.train->info();
  if (data.train->concurrency() == Concurrency::none) return 1;
  // A patch takes many small reads, one after the other, and then a core to be cut on.
  const bool cuts_patches = data.train->cases() != nullptr;
  const int64_t bytes_for_round_trips = cuts_patches ? 384 << 20 : 24 << 20;
  const int64_t for_large_reads = info.is_compressed || cuts_patches ? 2 * int64_t{data.cores} : 2;
  const int64_t threads =
      std::max(std::min<int64_t>(ample_readers, bytes_for_round_trips / each_bytes),
               std::min(for_large_reads, bytes_for_large_reads / each_bytes));
  // A small dataset has few reads to make, and the readers should not outweigh it.
  const int64_t each_read =
      Loader::bytes_per_read(*data.train, data.order, ceil_div(data.order.slots, ranks));
  const int64_t few = info.bytes() / ranks / std::max(each_read, each_bytes);
  return 1 + static_cast<int>(std::min({threads, few, most_threads}));
}

/// What reading takes with one read at a time, and no cache.
DataBudget least_budget(const TrainingData& data, int ranks) {
  DataBudget budget{.least_bytes =
                        Loader::bytes_needed(data.order, ceil_div(data.order.slots, ranks))};
  int64_t held_out_scratch = 0;
  for (const Dataset* dataset : {data.train, data.eval, data.test}) {
    if (dataset == nullptr) continue;
    const DatasetInfo& info = dataset->info();
    budget.least_bytes += info.reading_bytes;
    budget.decoding_bytes = std::max(budget.decoding_bytes, info.decoding_bytes);
    if (dataset != data.train) held_out_scratch = std::max(held_out_scratch, info.scratch_bytes);
  }
  budget.least_bytes += budget.decoding_bytes + data.train->info().scratch_bytes + held_out_scratch;
  return budget;
}

/// Empty unless the layout of someone's own file makes patches slow to read.
std::string slow_patches_warning(const DatasetInfo& info) {
  constexpr int64_t many_reads = 2000;
  constexpr int64_t least_wasteful_bytes = 8 << 20;
  const ReadCost& cost = info.row_cost;
  // A patch that is resampled from a finer spacing fetches much from the best of chunks too.
  const bool has_small_chunks = info.chunk_bytes > 0 && info.chunk_bytes <= info.image_bytes();
  const bool is_wasteful = !has_small_chunks && cost.fetched_bytes > std::max(3 * info.row_bytes(),
                                                                              least_wasteful_bytes);
  if (info.stored_hash || (cost.reads < many_reads && !is_wasteful)) return "";
  return fmt::format(
      "reading {} can be slow, since a patch takes about {} in {}; store its arrays in chunks of "
      "{} "
      "positions",
      info.name, format_bytes(cost.fetched_bytes), count_of(cost.reads, "read"),
      info.image_shape.size() == 4 ? "16x16x16" : "64x64");
}

}  // namespace

DataBudget budget_for(const TrainingData& data, int ranks) {
  DataBudget budget = least_budget(data, ranks);
  const DatasetInfo& train = data.train->info();
  const int64_t each_reader =
      Loader::bytes_per_further_reader(*data.train, data.order, ceil_div(data.order.slots, ranks));
  const int64_t useful_bytes = (useful_readers(data, ranks, each_reader) - 1) * each_reader;
  budget.allowed_bytes = data.memory > 0
                             ? data.memory
                             : default_data_memory(data, ranks, budget.least_bytes) + useful_bytes;
  if (train.files.empty()) return budget;  // Made-up rows cost no more than a copy.
  const int64_t each = Loader::bytes_per_cached_row(data.order);
  budget.bytes_for_all_readers = budget.least_bytes + useful_bytes;
  // No patch comes twice, so only the page cache keeps anything of cases; see start_loader().
  const int64_t cacheable_rows = data.order.is_endless ? 0 : train.rows;
  budget.bytes_for_all_rows =
      data.order.is_endless ? std::max(budget.bytes_for_all_readers, ceil_div(train.bytes(), ranks))
                            : checked_add(budget.bytes_for_all_readers, train.rows * each);
  const int64_t spare = std::max<int64_t>(budget.allowed_bytes - budget.least_bytes, 0);
  // Where chunks are fetched again and again, a cache saves more time than readers do.
  const bool favours_cache = data.memory > 0 && fetches_per_chunk(data, ranks) > 1;
  const int64_t offered = favours_cache ? std::max(spare / 8, spare - train.rows * each) : spare;
  budget.readers = 1 + static_cast<int>(std::min(offered, useful_bytes) / each_reader);
  budget.reader_bytes = (budget.readers - 1) * each_reader;
  budget.cached_rows = std::min((spare - budget.reader_bytes) / each, cacheable_rows);
  budget.cache_bytes = budget.cached_rows * each;
  budget.cache_use = best_cache_use(data, ranks, budget.cached_rows);
  return budget;
}

bool exceeds_all_budgets(const Dataset& dataset, const DataBudget& budget, int ranks) {
  return ceil_div(dataset.info().bytes(), ranks) > budget.allowed_bytes;
}

Loader start_loader(const Rank& rank, const TrainingData& data, Range steps) {
  const int ranks = rank.ranks.size();
  const DataBudget budget = budget_for(data, ranks);
  if (!rank.plan.slots.empty() && !steps.empty()) data.train->prepare();
  for (Dataset* dataset : {data.train, data.eval, data.test}) {
    if (dataset == nullptr) continue;
    // Cached rows are never read again. Other pages are worth keeping only while they are few.
    const bool is_cached = dataset == data.train && budget.cached_rows > 0;
    if (data.keeps_pages) {
      dataset->use_page_cache();  // A large dataset's fingerprint has bypassed it.
    } else if (is_cached || exceeds_all_budgets(*dataset, budget, ranks)) {
      dataset->bypass_page_cache();
    }
  }
  std::byte* area =
      rank.engine.reserve_upload_area(Loader::area_bytes(data.order, rank.plan.slots.size()));
  return {*data.train,        data.order, rank.plan.slots,  steps,
          budget.cached_rows, area,       budget.cache_use, {budget.readers, data.cores}};
}

ReadingFacts gather_reading_facts(const Rank& rank, const TrainingData& data,
                                  const Loader& loader) {
  const DataBudget budget = budget_for(data, rank.ranks.size());
  const bool lacks_readers = budget.allowed_bytes < budget.bytes_for_all_readers;
  const bool holds_all = data.order.is_endless
                             ? data.keeps_pages || budget.bytes_for_all_rows <= budget.allowed_bytes
                             : budget.cached_rows == data.order.rows;
  const bool lacks_rows = data.repeats_rows && !holds_all;
  ReadingFacts facts{.is_compressed = data.train->info().is_compressed,
                     .is_staged = data.is_staged,
                     .memory_for_readers = lacks_readers ? budget.bytes_for_all_readers : 0,
                     .memory_for_all_rows = lacks_rows ? budget.bytes_for_all_rows : 0};
  int64_t bytes = 0;
  double seconds = 0;
  for (const LoaderStatistics& each : all_gather(rank.ranks, loader.statistics())) {
    bytes += each.fetched_bytes;
    seconds = std::max(seconds, each.fetching_seconds);
    facts.first_wait_seconds = std::max(facts.first_wait_seconds, each.first_wait_seconds);
    facts.later_wait_seconds = std::max(facts.later_wait_seconds, each.later_wait_seconds);
    facts.storage_seconds += each.readers.storage;
    facts.decoding_seconds += each.readers.decoding;
  }
  if (seconds > 0) facts.bytes_per_second = static_cast<double>(bytes) / seconds;
  return facts;
}

std::string slow_chunks_warning(const TrainingData& data, int ranks) {
  const DatasetInfo& info = data.train->info();
  if (data.order.is_endless) return slow_patches_warning(info);
  const DataBudget budget = budget_for(data, ranks);
  if (budget.cached_rows == info.rows || info.bytes() < least_slow_bytes) return "";
  std::string cause;
  const int64_t fetches = budget.cache_use == CacheUse::sweeps
                              ? sweeps_per_epoch(data, ranks, budget.cached_rows)
                              : fetches_per_chunk(data, ranks);
  if (fetches > 1) {
    cause = fmt::format(
        "its rows are stored in chunks of {}, and an epoch reads each chunk about {} times",
        info.chunk_rows, fetches);
  } else if (info.chunk_bytes > 0 &&
             info.chunk_bytes < std::min(least_efficient_chunk_bytes, data.order.row_bytes)) {
    cause = fmt::format("its chunks hold only {} each", format_bytes(info.chunk_bytes));
  } else {
    return "";
  }
  return fmt::format(
      "reading {} is slow, since {}; rewrite it with convoy convert, or keep it in RAM with "
      "--data-memory {}MiB",
      info.name, cause, ceil_div(budget.bytes_for_all_rows, 1 << 20));
}

}  // namespace convoy
