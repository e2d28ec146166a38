#include "summary_pass.h"

#include <algorithm>
#include <mutex>

#include "convoy/base/progress.h"
#include "convoy/data/read_ahead.h"

namespace convoy {
namespace {

int64_t bytes_per_position(const Cases& cases) {
  return cases.format().pixel_bytes() + cases.format().extra_bytes();
}

Extents slab_size(const Cases& cases, int64_t index) {
  constexpr int64_t usual_bytes = 4 << 20;
  constexpr int64_t most_bytes = 64 << 20;
  const Extents& extents = cases.at(index).extents;
  const int64_t line_bytes = extents[2] * bytes_per_position(cases);
  const size_t axis = extents[0] > 1 && extents[1] * line_bytes <= most_bytes ? 0 : 1;
  Extents slab{1, axis == 0 ? extents[1] : 1, extents[2]};
  const int64_t each = slab[1] * line_bytes;
  // A slab of whole blocks fetches each of them once.
  const int64_t in_blocks = round_up(ceil_div(usual_bytes, each), cases.grain()[axis]);
  slab[axis] = std::clamp<int64_t>(std::min(in_blocks, most_bytes / each), 1, extents[axis]);
  return slab;
}

}  // namespace

std::vector<Box> slabs_of(const Cases& cases, int64_t index) {
  const auto [depth, height, width] = cases.at(index).extents;
  const Extents size = slab_size(cases, index);
  std::vector<Box> slabs;
  for (int64_t z = 0; z < depth; z += size[0]) {
    for (int64_t y = 0; y < height; y += size[1]) {
      slabs.push_back(
          {{z, y, 0}, {std::min(size[0], depth - z), std::min(size[1], height - y), width}});
    }
  }
  return slabs;
}

SummaryPass::SummaryPass(Cases& cases) : cases_(cases) {
  constexpr int64_t most_bytes = 192 << 20;
  constexpr int64_t most_readers = 8;
  constexpr int64_t summary_bytes = 1 << 20;
  Extents largest{};
  for (int64_t index = 0; index < cases.count(); ++index) {
    largest = std::ranges::max(largest, slab_size(cases, index), {}, positions_in);
  }
  scratch_bytes_ =
      positions_in(largest) * bytes_per_position(cases) + cases.cost_of(largest).scratch_bytes;
  bytes_per_reader_ = scratch_bytes_ + summary_bytes + reader_resident_bytes;
  // The pool's owner, who counts as a reader, leaves the cases to its threads if it has any.
  const int64_t threads =
      std::min({most_bytes / bytes_per_reader_ - 1, most_readers, cases.count()});
  readers_ = threads > 1 ? 1 + static_cast<int>(threads) : 1;
}

CaseSummary SummaryPass::summarise(int64_t index) const {
  const CaseFormat& format = cases_.format();
  const std::vector<Box> slabs = slabs_of(cases_, index);
  const ReadScratch pixels(positions_in(slabs[0].size) * format.pixel_bytes());
  const ReadScratch extra(positions_in(slabs[0].size) * format.extra_bytes());
  Summariser summariser(format, cases_.at(index).extents);
  for (const Box& slab : slabs) {
    cases_.read_image(index, slab, pixels.data());
    if (!format.extra.name.empty()) cases_.read_extra(index, slab, extra.data());
    const DecodingTurn turn;
    summariser.add(pixels.data(), extra.data(), positions_in(slab.size));
  }
  return summariser.finish();
}

void SummaryPass::run(const std::function<void(int64_t, const CaseSummary&)>& use) const {
  ProgressBar progress("reading cases", cases_.count());
  std::mutex mutex;
  int64_t done = 0;
  const auto visit = [&](int64_t index) {
    const CaseSummary summary = summarise(index);
    const std::lock_guard lock(mutex);
    use(index, summary);
    progress.update(++done);
  };
  ReadPool pool({readers_, read_ahead_cores()}, scratch_bytes_);
  pool.run_here([&](int) { for_each_in_parallel(cases_.count(), visit); });
}

}  // namespace convoy
