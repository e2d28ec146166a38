#include "convoy/data/loader.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <set>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/data/case_writer.h"
#include "convoy/data/dataset_writer.h"
#include "convoy/data/patches.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace {
std::atomic<int64_t> allocated_bytes = 0;
}

void* operator new(size_t bytes) {
  allocated_bytes += static_cast<int64_t>(bytes);
  if (void* memory = std::malloc(std::max<size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

// A sanitizer's other forms would not go through those above.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  allocated_bytes += static_cast<int64_t>(bytes);
  return std::malloc(std::max<size_t>(bytes, 1));
}

void* operator new[](size_t bytes) {
  return operator new(bytes);
}

void operator delete[](void* memory) noexcept {
  std::free(memory);
}

void operator delete[](void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace convoy {
namespace {

using Rows = std::vector<int64_t>;
constexpr int64_t row_bytes = sizeof(int64_t);

/// Each row's pixels and label are its number. Records what is read.
class NumberedRows final : public Dataset {
 public:
  explicit NumberedRows(int64_t rows, int64_t chunk_rows = 1)
      : info_{.rows = rows, .image_shape = {1, row_bytes, 1}, .chunk_rows = chunk_rows} {}
  const DatasetInfo& info() const override { return info_; }
  void limit_labels(int64_t /*count*/) override {}

  void read(Range rows, RowBuffer& out, int64_t first) override {
    ++reads;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      if (row == damaged_row) throw InputError("damaged row");
      std::memcpy(out.find(field::image, first + row - rows.begin), &row, row_bytes);
      *out.find<int32_t>(field::label, first + row - rows.begin) = static_cast<int32_t>(row);
      rows_read.push_back(row);
    }
  }

  int64_t damaged_row = -1;
  int64_t reads = 0;
  Rows rows_read;

 private:
  DatasetInfo info_;
};

OrderSpec spec_of(int64_t rows, int64_t slots, int64_t micro_batch, int64_t window_rows) {
  return {.rows = rows,
          .row_bytes = row_bytes,
          .slots = slots,
          .micro_batch = micro_batch,
          .window_bytes = window_rows * slots * row_bytes,
          .seed = 7};
}

const std::byte* images_of(const MicroBatch& batch) {
  return batch.buffer->find(field::image, batch.first);
}

const int32_t* labels_of(const MicroBatch& batch) {
  return batch.buffer->find<int32_t>(field::label, batch.first);
}

/// The rows that a loader serves, by step and then by slot.
Rows load(NumberedRows& dataset, const OrderSpec& spec, Range slots, Range steps,
          int64_t cached_rows = 0, CacheUse use = CacheUse::first_rows) {
  Loader loader(dataset, spec, slots, steps, cached_rows, nullptr, use);
  Rows rows;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    for (const MicroBatch& batch : loader.next()) {
      for (int64_t i = 0; i < spec.micro_batch; ++i) {
        int64_t row = 0;
        std::memcpy(&row, images_of(batch) + i * row_bytes, row_bytes);
        ensure(row == labels_of(batch)[i], "a label stays with its image");
        rows.push_back(row);
      }
    }
  }
  return rows;
}

Rows load(const OrderSpec& spec, Range slots, Range steps) {
  NumberedRows dataset(spec.rows);
  return load(dataset, spec, slots, steps);
}

Rows rows_by_definition(const OrderSpec& spec, Range slots, Range steps) {
  const RowOrder order(spec);
  Rows rows;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
      for (int64_t i = 0; i < spec.micro_batch; ++i) rows.push_back(order.row(step, slot, i));
    }
  }
  return rows;
}

Rows sorted(Rows rows) {
  std::ranges::sort(rows);
  return rows;
}

OrderSpec any_spec() {
  OrderSpec spec =
      GENERATE(spec_of(1, 1, 1, 0), spec_of(12, 4, 3, 1000), spec_of(1003, 4, 5, 0),
               spec_of(2999, 3, 7, 130), spec_of(2048, 2, 50, 40), spec_of(4001, 2, 8, 5000));
  spec.chunk_rows = GENERATE(1, 3, 500);
  return spec;
}

TEST_CASE("an epoch repeats no row and leaves out only a partial batch") {
  const OrderSpec spec = any_spec();
  const int64_t steps = spec.steps_per_epoch();
  for (const int64_t epoch : {0, 1, 1000}) {
    const Rows rows = sorted(load(spec, {0, spec.slots}, {epoch * steps, (epoch + 1) * steps}));
    CHECK(std::ssize(rows) == spec.rows - spec.rows % (spec.slots * spec.micro_batch));
    CHECK(std::adjacent_find(rows.begin(), rows.end()) == rows.end());
    CHECK(rows.front() >= 0);
    CHECK(rows.back() < spec.rows);
  }
}

TEST_CASE("rows depend on neither the division of slots nor the first step") {
  OrderSpec spec = any_spec();
  spec.shuffle = GENERATE(true, false);
  const int64_t epoch = spec.steps_per_epoch();
  for (const int64_t loaders : {1, 2, 3, 5}) {
    for (int64_t loader = 0; loader < loaders; ++loader) {
      const Range slots = share_of({0, spec.slots}, loaders, loader);
      for (const Range steps : {Range{0, 3 * epoch}, Range{epoch / 3, epoch / 3 + 1},
                                Range{epoch - 1, 2 * epoch + 1}}) {
        CHECK(load(spec, slots, steps) == rows_by_definition(spec, slots, steps));
      }
    }
  }
}

TEST_CASE("the shuffled order is pinned, and differs by seed and epoch") {
  OrderSpec spec = spec_of(10000, 2, 3, 640);
  const int64_t epoch = spec.steps_per_epoch();
  const Rows first = rows_by_definition(spec, {0, 2}, {0, 1});
  CHECK(first == Rows{5545, 2141, 4580, 8870, 148, 8130});
  CHECK(first != rows_by_definition(spec, {0, 2}, {epoch, epoch + 1}));
  ++spec.seed;
  CHECK(first != rows_by_definition(spec, {0, 2}, {0, 1}));
}

TEST_CASE("without shuffle, steps take the rows in file order") {
  OrderSpec spec = spec_of(9, 2, 2, 0);
  spec.shuffle = false;
  CHECK(load(spec, {0, 2}, {0, 3}) == Rows{0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3});
  CHECK(load(spec, {1, 2}, {1, 3}) == Rows{6, 7, 2, 3});
}

TEST_CASE("a loader reads only its share, in blocks") {
  const OrderSpec spec = spec_of(20011, 4, 10, 1000);
  NumberedRows dataset(spec.rows);
  const Rows served = load(dataset, spec, {1, 3}, {0, 2 * spec.steps_per_epoch()});
  CHECK(sorted(dataset.rows_read) == sorted(served));
  CHECK(dataset.reads < std::ssize(served) / 25);

  NumberedRows short_run(spec.rows);
  load(short_run, spec, {0, 1}, {150, 199});
  CHECK(short_run.rows_read.size() == 1000);  // The second window, and nothing of the third.
}

TEST_CASE("a cache changes no row, and its rows are read only once") {
  OrderSpec spec = any_spec();
  spec.shuffle = GENERATE(true, false);
  const Range steps{0, 3 * spec.steps_per_epoch()};
  for (const int64_t cached : {spec.rows / 3, spec.rows}) {
    NumberedRows dataset(spec.rows, spec.chunk_rows);
    CHECK(load(dataset, spec, {0, spec.slots}, steps, cached) ==
          rows_by_definition(spec, {0, spec.slots}, steps));
    Rows kept = sorted(dataset.rows_read);
    std::erase_if(kept, [&](int64_t row) { return row >= cached; });
    CHECK(std::adjacent_find(kept.begin(), kept.end()) == kept.end());
  }
}

TEST_CASE("sweeps change no row, and go through the file no more often than planned") {
  OrderSpec spec = spec_of(20011, 4, 10, 1000);
  spec.chunk_rows = 1500;
  const int64_t cached = GENERATE(0, 30000, 100000);
  const Range steps{77, 77 + 2 * spec.steps_per_epoch()};
  NumberedRows dataset(spec.rows, spec.chunk_rows);
  CHECK(load(dataset, spec, {1, 4}, steps, cached, CacheUse::sweeps) ==
        rows_by_definition(spec, {1, 4}, steps));
  int64_t sweeps = 1;
  for (size_t i = 1; i < dataset.rows_read.size(); ++i) {
    sweeps += dataset.rows_read[i] / 1500 < dataset.rows_read[i - 1] / 1500 ? 1 : 0;
  }
  CHECK(sweeps <= 2 * Loader::sweeps_per_epoch(spec, 3, cached) + 1);
}

TEST_CASE("blocks are whole chunks, where a window holds 32 of those") {
  OrderSpec spec = spec_of(20011, 4, 10, 1000);
  spec.chunk_rows = 7;
  const RowOrder order(spec);
  CHECK(order.block_rows() % spec.chunk_rows == 0);
  int64_t fetched = 0;
  const int64_t run = spec.steps_per_epoch() * spec.micro_batch;
  for (int64_t position = run; position < 2 * run;) {
    const Range rows = order.rows_from(2, position);
    fetched += round_up(rows.end, 7) - rows.begin / 7 * 7;
    position += rows.size();
  }
  CHECK(fetched <= run + 21);  // Only a run's ends and the file's end cut a chunk.
  spec.chunk_rows = 32;
  CHECK(RowOrder(spec).block_rows() % spec.chunk_rows != 0);
}

TEST_CASE("windows keep to their size and mix at least 32 blocks") {
  const int64_t window_rows = GENERATE(0, 33, 64, 100, 999, 4000, 100000);
  const RowOrder order(spec_of(50000, 2, 8, window_rows));
  for (Range window; window.end < 50000;) {
    const int64_t begin = window.end;
    window = order.window_at(begin);
    REQUIRE(window.begin == begin);
    REQUIRE(order.window_at(window.end - 1) == window);
    REQUIRE(window.size() >= 32 * order.block_rows());
    REQUIRE(window.size() <= order.largest_window());
  }
  CHECK(order.largest_window() <= std::max<int64_t>(window_rows, 33));
}

TEST_CASE("a class-sorted file gives mixed micro-batches") {
  const OrderSpec spec = spec_of(50000, 8, 16, 625);
  const Rows rows = load(spec, {0, 8}, {0, spec.steps_per_epoch()});
  std::vector<size_t> class_counts;
  double mean = 0;
  for (size_t first = 0; first < rows.size(); first += 16) {
    std::set<int64_t> classes;
    for (size_t i = first; i < first + 16; ++i) classes.insert(rows[i] / 5000);
    class_counts.push_back(classes.size());
    mean += static_cast<double>(classes.size()) * 16 / static_cast<double>(rows.size());
  }
  CHECK(mean > 7);  // A full shuffle gives 8.1 of the 10 classes.
  CHECK(std::ranges::min(class_counts) >= 3);
}

TEST_CASE("a read error surfaces in next(), after the batches before it") {
  OrderSpec spec = spec_of(100, 1, 10, 0);
  NumberedRows dataset(spec.rows);
  dataset.damaged_row = 25;
  CHECK_THROWS_AS(load(dataset, spec, {0, 1}, {0, 10}), InputError);

  spec.shuffle = false;
  Loader loader(dataset, spec, {0, 1}, {0, 10});
  CHECK(labels_of(loader.next()[0])[0] == 0);
  CHECK(labels_of(loader.next()[0])[0] == 10);
  CHECK_THROWS_WITH(loader.next(), "damaged row");
  CHECK_THROWS_WITH(loader.next(), "damaged row");
}

TEST_CASE("a batch in a borrowed area outlasts the next call") {
  OrderSpec spec = spec_of(1000, 1, 10, 0);
  spec.shuffle = false;
  NumberedRows dataset(spec.rows);
  std::vector<std::byte> area(Loader::area_bytes(spec, 1));
  Loader loader(dataset, spec, {0, 1}, {0, 20}, 0, area.data());
  const std::byte* before = images_of(loader.next()[0]);
  for (int32_t step = 1; step < 20; ++step) {
    const std::byte* images = images_of(loader.next()[0]);
    CHECK((images >= area.data() && images < area.data() + area.size()));
    usleep(2000);  // Time for the loader to fill all that it may.
    int64_t row = 0;
    std::memcpy(&row, std::exchange(before, images), row_bytes);
    CHECK(row == int64_t{10} * (step - 1));
  }
}

TEST_CASE("a loader can be dropped early, and refuses a batch larger than the data") {
  NumberedRows dataset(1000);
  Loader(dataset, spec_of(1000, 2, 4, 100), {0, 2}, {0, 1'000'000'000}).next();
  CHECK(dataset.rows_read.size() < 1000);
  CHECK_THROWS_WITH(Loader(dataset, spec_of(1000, 2, 501, 0), {0, 2}, {0, 1}),
                    mentions("fewer than one batch of 1002"));
}

TEST_CASE("a loader allocates what it announces, and only while it is constructed") {
  const ScratchFolder folder;
  const OrderSpec spec = spec_of(20000, 4, 10, 1000);
  DatasetWriter writer(folder / "a.h5", {.splits = {{.name = "train",
                                                     .rows = spec.rows,
                                                     .image_shape = {1, row_bytes, 1},
                                                     .labels = std::vector<int32_t>(spec.rows)}}});
  writer.write(0, 0, std::vector<std::byte>(spec.rows * row_bytes));
  writer.publish();
  const auto dataset = open_dataset({.file = folder / "a.h5"});

  const int readers = GENERATE(1, 9);
  const int64_t before = allocated_bytes;
  Loader loader(*dataset, spec, {0, 3}, {0, 1200}, 5000, nullptr, CacheUse::first_rows, {readers});
  const int64_t constructed = allocated_bytes;
  for (int step = 0; step < 1200; ++step) loader.next();
  const int64_t finished = allocated_bytes;
  CHECK(finished == constructed);
  const int64_t announced =
      Loader::bytes_needed(spec, 3) + 5000 * Loader::bytes_per_cached_row(spec) +
      dataset->info().scratch_bytes +
      (readers - 1) * (Loader::bytes_per_further_reader(*dataset, spec, 3) - reader_resident_bytes);
  CHECK(std::abs(constructed - before - announced) < int64_t{2048} * readers);
}

TEST_CASE("a loader of patches allocates what it announces, and only while it is constructed") {
  const ScratchFolder folder;
  // The second size makes the cases rows of one size.
  const std::vector<Case> cases{
      {"a", {20, 40, 50}, {1, 1, 2}},
      {"b", GENERATE(Extents{9, 33, 70}, Extents{20, 40, 50}), {2, 1, 1}}};
  CaseWriter writer(folder / "a.h5", {.classes = {"no", "yes"}, .deflated = GENERATE(false, true)},
                    {.axes = 3}, {{"train", cases}});
  for (int64_t index = 0; index < 2; ++index) {
    const auto [depth, height, width] = cases[index].extents;
    writer.write(0, index,
                 *writer.prepare(Image({height, width, 1, DType::u8, depth}),
                                 std::vector<uint16_t>(depth * height * width, 1)));
  }
  writer.publish();
  const auto dataset = training_patches(
      open_cases({{.file = folder / "a.h5", .content = {.kind = RowContent::Kind::mask}}}),
      {.size = {16}, .foreground = 0.5, .spacing = {1.5}, .intensities = {{.z_score = true}}}, 1,
      true);
  RowBuffer first(dataset->info().fields(), 1);
  dataset->read({0, 1}, first, 0);  // The first read sets up the index of chunks.

  const OrderSpec spec{.rows = 3,
                       .row_bytes = dataset->info().row_bytes(),
                       .slots = 3,
                       .shuffle = false,
                       .is_endless = true};
  const int64_t before = allocated_bytes;
  Loader loader(*dataset, spec, {1, 3}, {0, 20}, 0, nullptr, CacheUse::first_rows, {4, 2});
  const int64_t constructed = allocated_bytes;
  for (int step = 0; step < 20; ++step) loader.next();
  const int64_t finished = allocated_bytes;
  CHECK(finished == constructed);
  const int64_t announced =
      Loader::bytes_needed(spec, 2) + dataset->info().scratch_bytes +
      3 * (Loader::bytes_per_further_reader(*dataset, spec, 2) - reader_resident_bytes);
  CHECK(std::abs(constructed - before - announced) < 8192);
}

TEST_CASE("synthetic rows depend only on their number") {
  const auto dataset = synthetic_dataset({3, 7, 1}, 100, 5);
  RowBuffer all(dataset->info().fields(), 100);
  dataset->read({0, 100}, all, 0);
  const std::span pixels(all.find(field::image), 2100);
  const std::span labels(all.find<int32_t>(field::label), 100);
  CHECK(std::set(labels.begin(), labels.end()) == std::set{0, 1, 2, 3, 4});
  CHECK(std::set(pixels.begin(), pixels.end()).size() > 250);

  RowBuffer last(dataset->info().fields(), 1);
  dataset->read({99, 100}, last, 0);
  CHECK(std::equal(pixels.end() - 21, pixels.end(), last.find(field::image)));
  CHECK(*last.find<int32_t>(field::label) == labels.back());

  dataset->limit_labels(4);
  CHECK_THROWS_AS(dataset->read({0, 100}, all, 0), InputError);
}

TEST_CASE("a dataset fills just the fields that a buffer has") {
  const auto dataset = synthetic_dataset({3, 7, 1}, 9, 5, {.kind = RowContent::Kind::mask});
  const Field mask{field::mask, {3, 7, 1}, DType::u16};
  REQUIRE(dataset->info().fields() ==
          Fields{{field::image, {3, 7, 1}, DType::u8}, mask, {field::label, {}, DType::i32}});
  RowBuffer all(dataset->info().fields(), 9);
  dataset->read({0, 9}, all, 0);
  RowBuffer masks({mask}, 3);
  dataset->read({7, 9}, masks, 1);
  CHECK(masks.find(field::image) == nullptr);
  CHECK(
      std::equal(masks.find(field::mask, 1), masks.find(field::mask, 3), all.find(field::mask, 7)));
}

TEST_CASE("a buffer aligns its fields, and pads indices with -1 and all else with 0") {
  RowBuffer buffer({{"odd", {3}, DType::u8}, {"index", {}, DType::i32}, {"real", {2}}}, 3);
  CHECK(reinterpret_cast<uintptr_t>(buffer.find("index")) % sizeof(int32_t) == 0);
  CHECK(reinterpret_cast<uintptr_t>(buffer.find("real")) % sizeof(float) == 0);
  std::fill_n(buffer.find<float>("real"), 6, 5.0F);
  buffer.pad(2);
  CHECK(std::ranges::equal(std::span(buffer.find<int32_t>("index"), 3), std::vector{0, 0, -1}));
  CHECK(
      std::ranges::equal(std::span(buffer.find<float>("real"), 6), std::vector{5, 5, 5, 5, 0, 0}));
}

}  // namespace
}  // namespace convoy
