#include "summary_pass.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "convoy/base/progress.h"
#include "convoy/data/read_ahead.h"

namespace convoy {

SummaryPass::SummaryPass(Cases& cases, const Extents& grain)
    : cases_(cases),
      grain_(grain),
      position_bytes_(cases.format().pixel_bytes() + cases.format().extra_bytes()) {
  constexpr int64_t most_bytes = 192 << 20;
  constexpr int64_t most_readers = 8;
  constexpr int64_t summary_bytes = 1 << 20;
  std::set<Extents> slabs;
  for (int64_t index = 0; index < cases.count(); ++index) {
    slabs.insert(slab_of(cases.at(index).extents));
  }
  for (const Extents& slab : slabs) {
    scratch_bytes_ = std::max(
        scratch_bytes_, positions_in(slab) * position_bytes_ + cases.cost_of(slab).scratch_bytes);
  }
  bytes_per_reader_ = scratch_bytes_ + summary_bytes + reader_resident_bytes;
  // The pool's owner, who counts as a reader, leaves the cases to its threads if it has any.
  const int64_t threads =
      std::min({most_bytes / bytes_per_reader_ - 1, most_readers, cases.count()});
  readers_ = threads > 1 ? 1 + static_cast<int>(threads) : 1;
}

Extents SummaryPass::slab_of(const Extents& extents) const {
  constexpr int64_t usual_bytes = 4 << 20;
  constexpr int64_t most_bytes = 64 << 20;
  const size_t axis =
      extents[0] > 1 && extents[1] * extents[2] * position_bytes_ <= most_bytes ? 0 : 1;
  Extents slab{1, axis == 0 ? extents[1] : 1, extents[2]};
  const int64_t each = positions_in(slab) * position_bytes_;
  // A slab of whole blocks fetches each of them once.
  const int64_t blocks = round_up(ceil_div(usual_bytes, each), grain_[axis]);
  slab[axis] = std::clamp<int64_t>(std::min(blocks, most_bytes / each), 1, extents[axis]);
  return slab;
}

CaseSummary SummaryPass::summarise(int64_t index) const {
  const CaseFormat& format = cases_.format();
  const Extents& extents = cases_.at(index).extents;
  const Extents slab = slab_of(extents);
  const ReadScratch pixels(positions_in(slab) * format.pixel_bytes());
  const ReadScratch extra(positions_in(slab) * format.extra_bytes());
  Summariser summariser(format, extents);
  for (int64_t z = 0; z < extents[0]; z += slab[0]) {
    for (int64_t y = 0; y < extents[1]; y += slab[1]) {
      const Box box{
          {z, y, 0},
          {std::min(slab[0], extents[0] - z), std::min(slab[1], extents[1] - y), slab[2]}};
      cases_.read_image(index, box, pixels.data());
      if (!format.extra.name.empty()) cases_.read_extra(index, box, extra.data());
      const DecodingTurn turn;
      summariser.add(pixels.data(), extra.data(), positions_in(box.size));
    }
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
