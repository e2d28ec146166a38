#include "convoy/data/case_writer.h"

#include <algorithm>
#include <deque>

#include "convoy/base/error.h"
#include "convoy/io/stream.h"
#include "dataset_files.h"
#include "foreign/locate.h"
#include "mask_decoder.h"
#include "stored_summaries.h"
#include "tiles.h"

namespace convoy {

struct PreparedCase {
  /// One case's part of an array. It has either its plain bytes, or its deflated chunks.
  struct Values {
    std::vector<uint8_t> plain;
    std::vector<std::string> chunks;
  };

  Extents extents{};
  Values image;
  Values mask;
  RowsHash row_hash;  ///< That of the image as row 0, where the cases are stored as rows.
  CaseSummary summary;
};

namespace {

/// How all cases of a dataset are stored. The arrays have a row for each case, or in tiles a row
/// for each position.
struct CaseStorage {
  CaseFormat format;
  bool is_tiled = false;
  bool is_deflated = false;
  DType mask_type = DType::u8;  ///< Its largest value stands for no class.

  /// The rows in a deflated chunk, or 0. Each case starts with a chunk of its own.
  int64_t chunk_rows() const { return !is_deflated ? 0 : is_tiled ? 4096 : 1; }

  int64_t rows_of(const Extents& extents) const {
    return is_tiled ? round_up(positions_in(extents), std::max<int64_t>(chunk_rows(), 1)) : 1;
  }

  /// Turns a case's `values`, which come line by line, into their stored form.
  PreparedCase::Values stored_form(std::vector<uint8_t> values, const Extents& extents) const {
    const int64_t position_bytes = std::ssize(values) / positions_in(extents);
    if (is_tiled) values = in_tiles(values, extents, position_bytes);
    if (!is_deflated) return {.plain = std::move(values)};
    const size_t chunk_bytes = is_tiled ? chunk_rows() * position_bytes : values.size();
    PreparedCase::Values packed;
    for (size_t at = 0; at < values.size(); at += chunk_bytes) {
      packed.chunks.push_back(
          deflated(std::span(values).subspan(at, chunk_bytes), h5::deflate_level));
    }
    return packed;
  }

  std::vector<uint8_t> in_tiles(std::span<const uint8_t> values, const Extents& extents,
                                int64_t position_bytes) const {
    std::vector<uint8_t> tiles(rows_of(extents) * position_bytes);
    auto* next = reinterpret_cast<std::byte*>(tiles.data());
    const Box whole{.size = extents};
    Tiling{extents, tile_side_for(format.axes)}.visit(whole, [&](const Box& tile) {
      copy_shared(whole, std::as_bytes(values).data(), tile, next, position_bytes);
      next += positions_in(tile.size) * position_bytes;
    });
    return tiles;
  }

  /// An upper bound on what one case adds to a shard, beside its texts.
  int64_t bytes_for(const Case& source) const {
    constexpr int64_t geometry_bytes = 64;
    const int64_t rows = rows_of(source.extents);
    const int64_t values = (is_tiled ? rows : positions_in(source.extents)) *
                           (format.pixel_bytes() + size_of(mask_type));
    return (is_deflated ? deflated_bytes(values, 2 * rows / chunk_rows()) : values) +
           geometry_bytes + SummaryWriter::bytes_for(source, format.channels);
  }
};

/// Rows of one size open as any dataset does, and a patch of a small one is quick to read.
bool needs_tiles(const CaseFormat& format, const std::vector<CaseWriter::Split>& splits) {
  constexpr int64_t most_row_bytes = 4 << 20;
  const Extents first = splits.at(0).cases.at(0).extents;
  const auto is_alike = [&](const Case& other) { return other.extents == first; };
  return positions_in(first) * format.pixel_bytes() > most_row_bytes ||
         !std::ranges::all_of(splits, [&](const CaseWriter::Split& split) {
           return std::ranges::all_of(split.cases, is_alike);
         });
}

/// Writes the cases that one split has in one file.
class CaseGroupWriter {
 public:
  CaseGroupWriter(h5::File& file, const CaseWriter::Split& split, Range range,
                  const CaseStorage& storage)
      : storage_(storage),
        cases_(std::span(split.cases).subspan(range.begin, range.size())),
        group_(file.make_group(split.name)),
        summaries_(group_, cases_, storage.format.channels) {
    for (const Case& each : cases_) {
      starts_.push_back(starts_.back() + storage.rows_of(each.extents));
    }
    add_arrays(split.has_masks);
    add_geometry();
    group_.make_text_array("names", transformed(cases_, &Case::name));
    if (split.groups.empty()) return;
    group_.make_text_array("groups", std::span(split.groups).subspan(range.begin, range.size()));
  }

  void write(int64_t index, const PreparedCase& prepared) {
    write_values(*images_, storage_.format.pixel_type, index, prepared.image);
    if (masks_) write_values(*masks_, storage_.mask_type, index, prepared.mask);
    summaries_.write(index, prepared.summary);
    row_hash_.add(index, prepared.row_hash);
  }

  SummaryTotals finish() {
    SummaryTotals totals = summaries_.finish();
    images_->set_attribute(content_hash_attribute,
                           (storage_.is_tiled ? totals.images : row_hash_).hex());
    return totals;
  }

 private:
  void add_arrays(bool has_masks) {
    const CaseFormat& format = storage_.format;
    const bool is_tiled = storage_.is_tiled;
    Shape shape = is_tiled ? Shape{format.channels} : format.image_shape(cases_[0].extents);
    shape.insert(shape.begin(), starts_.back());
    images_ = std::make_unique<h5::Array>(group_.make_array(
        is_tiled ? "image_tiles" : "images", shape, format.pixel_type, storage_.chunk_rows()));
    if (is_tiled) {
      images_->set_attribute("tile", tile_side_for(format.axes));
    } else {
      images_->set_attribute("layout", "nhwc");
    }
    if (!has_masks) return;
    shape.pop_back();
    masks_ = std::make_unique<h5::Array>(group_.make_array(
        is_tiled ? "mask_tiles" : "masks", shape, storage_.mask_type, storage_.chunk_rows()));
    masks_->set_attribute(no_class_attribute,
                          int64_t{storage_.mask_type == DType::u8 ? UINT8_MAX : UINT16_MAX});
  }

  void add_geometry() {
    const size_t axes = storage_.format.axes;
    const Shape shape{std::ssize(cases_), static_cast<int64_t>(axes)};
    std::vector<int32_t> extents;
    std::vector<double> spacings;
    for (const Case& each : cases_) {
      extents.insert(extents.end(), each.extents.end() - axes, each.extents.end());
      spacings.insert(spacings.end(), each.spacing.end() - axes, each.spacing.end());
    }
    if (std::ranges::max(spacings) > 0) write_wide_array(group_, "spacing", shape, spacings);
    if (!storage_.is_tiled) return;
    group_.make_array("extents", shape, DType::i32)
        .write({0, shape[0]}, DType::i32, extents.data());
    write_wide_array(group_, "offsets", std::span(starts_).first(cases_.size()));
  }

  void write_values(h5::Array& array, DType type, int64_t index,
                    const PreparedCase::Values& values) const {
    const Range rows{starts_[index], starts_[index + 1]};
    if (!storage_.is_deflated) return array.write(rows, type, values.plain.data());
    for (int64_t i = 0; i < std::ssize(values.chunks); ++i) {
      array.write_deflated(rows.begin + i * storage_.chunk_rows(), values.chunks[i]);
    }
  }

  const CaseStorage& storage_;
  std::span<const Case> cases_;
  std::vector<int64_t> starts_{0};  // This has each case's first row, and then the arrays' end.
  h5::Group group_;
  SummaryWriter summaries_;
  std::unique_ptr<h5::Array> images_;
  std::unique_ptr<h5::Array> masks_;
  RowsHash row_hash_;
};

/// Some cases of a split. A shard's own file is open only from its first case to its last.
struct CasePart {
  Range cases;
  Path path;  ///< It is empty where the cases lie in the main file.
  int64_t written = 0;
  std::unique_ptr<CaseGroupWriter> writer;
};

struct CaseSplitState {
  std::vector<CasePart> parts;
  std::vector<ChannelStatistics> statistics;  ///< [cases, channels]
  SummaryTotals totals;
};

/// Gives the group the attributes `mean` and `std`, with integer pixels scaled to 0..1.
void record_mean_and_std(h5::Group group, std::span<const Case> cases,
                         std::span<const ChannelStatistics> statistics, const CaseFormat& format) {
  Tree means = Tree::list();
  Tree deviations = Tree::list();
  for (int64_t channel = 0; channel < format.channels; ++channel) {
    PooledStatistics pooled;
    for (int64_t index = 0; index < std::ssize(cases); ++index) {
      pooled.add(statistics[index * format.channels + channel], positions_in(cases[index].extents));
    }
    means.push(pooled.statistics().mean / white_of(format.pixel_type));
    deviations.push(pooled.statistics().deviation / white_of(format.pixel_type));
  }
  group.set_attribute("mean", means);
  group.set_attribute("std", deviations);
}

/// The bytes of a mask in that type. Narrowing makes `no_class` the largest value of a byte.
std::vector<uint8_t> mask_bytes(std::span<const uint16_t> mask, DType type) {
  if (type == DType::u8) return {mask.begin(), mask.end()};
  const auto* bytes = reinterpret_cast<const uint8_t*>(mask.data());
  return {bytes, bytes + mask.size_bytes()};
}

}  // namespace

struct CaseWriter::State {
  State(const Path& path, DatasetHeader new_header, const CaseFormat& format,
        std::vector<Split> new_splits)
      : header(std::move(new_header)),
        splits(std::move(new_splits)),
        storage{
            format, needs_tiles(format, splits), header.deflated,
            !header.classes.empty() && header.classes.size() <= UINT8_MAX ? DType::u8 : DType::u16},
        files(path, header, transformed(splits, &Split::name),
              storage.is_tiled ? tiled_format_version : dataset_format_version) {
    for (Split& split : splits) {
      ensure(!split.cases.empty(), "a split is not empty");
      ensure(split.groups.empty() || split.groups.size() == split.cases.size(),
             "all cases have a group, or none");
      // The summaries' hash must cover only what the file records.
      for (Case& each : split.cases) std::fill_n(each.spacing.begin(), 3 - format.axes, 0);
      states.push_back(
          {parts_of(split), std::vector<ChannelStatistics>(split.cases.size() * format.channels)});
    }
  }

  std::vector<CasePart> parts_of(const Split& split) {
    constexpr int64_t most_arrays = 12;
    const int64_t count = std::ssize(split.cases);
    std::vector<CasePart> parts;
    if (header.max_shard_bytes == 0) {
      parts.push_back({{0, count}});
      return parts;
    }
    const auto bytes_of = [&](int64_t index) {
      const Case& each = split.cases[index];
      return storage.bytes_for(each) + text_bytes({&each.name, 1}) +
             (split.groups.empty() ? 0 : text_bytes({&split.groups[index], 1}));
    };
    for (const auto& [cases, path] :
         files.list_shards(split.name, count, most_arrays * bytes_per_array, bytes_of)) {
      parts.push_back({cases, path});
    }
    return parts;
  }

  /// Compression, shards and the names of the source files have no part in it.
  std::string content_hash() const {
    Hasher hasher;
    for (const std::string& name : header.classes) hasher.add(name);
    for (size_t index = 0; index < splits.size(); ++index) {
      const SummaryTotals& totals = states[index].totals;
      hasher.add(fmt::format("{} {} {} {} {}", splits[index].name, storage.format.channels,
                             name_of(storage.format.pixel_type), totals.images.hex(),
                             totals.extras.hex()));
      for (const std::string& group : splits[index].groups) hasher.add(group);
    }
    return hasher.hex();
  }

  DatasetHeader header;
  std::vector<Split> splits;
  CaseStorage storage;
  DatasetFiles files;
  std::deque<CaseSplitState> states;  // There is one for each split.
};

CaseWriter::CaseWriter(const Path& path, DatasetHeader header, const CaseFormat& format,
                       std::vector<Split> splits)
    : state_(std::make_unique<State>(path, std::move(header), format, std::move(splits))) {}

CaseWriter::~CaseWriter() = default;

std::shared_ptr<const PreparedCase> CaseWriter::prepare(Image image,
                                                        std::vector<uint16_t> mask) const {
  const CaseStorage& storage = state_->storage;
  const Extents extents = extents_of(image.format);
  CaseFormat format = storage.format;
  format.extra = mask.empty() ? Field() : Field{field::mask, {1}, DType::u16};
  ensure(image.format.type == format.pixel_type && image.format.channels == format.channels,
         "the image has the writer's format");
  ensure(mask.empty() || std::ssize(mask) == positions_in(extents), "the mask suits the image");
  auto prepared = std::make_shared<PreparedCase>();
  prepared->extents = extents;
  if (!mask.empty()) {
    prepared->mask = storage.stored_form(mask_bytes(mask, storage.mask_type), extents);
  }
  // Summaries go by masks as they are read, with class + 1. The sum wraps `no_class` around to 0.
  for (uint16_t& value : mask) ++value;
  const std::span pixels = std::as_bytes(std::span(image.bytes));
  Summariser summariser(format, extents);
  summariser.add(pixels.data(), std::as_bytes(std::span(mask)).data(), positions_in(extents));
  prepared->summary = summariser.finish();
  const std::vector<std::string>& classes = state_->header.classes;
  ensure(classes.empty() || prepared->summary.class_positions.size() <= classes.size(),
         "the mask holds only the header's classes");
  if (!storage.is_tiled) prepared->row_hash.add(0, pixels);
  prepared->image = storage.stored_form(std::move(image.bytes), extents);
  return prepared;
}

void CaseWriter::write(size_t split, int64_t index, const PreparedCase& prepared) {
  const Split& header = state_->splits.at(split);
  CaseSplitState& state = state_->states[split];
  ensure(header.cases.at(index).extents == prepared.extents, "the case has its announced size");
  ensure(header.has_masks != (prepared.mask.plain.empty() && prepared.mask.chunks.empty()),
         "the case has a mask if its split has masks");
  CasePart& part = *std::ranges::upper_bound(state.parts, index, {},
                                             [](const CasePart& each) { return each.cases.end; });
  DatasetFiles& files = state_->files;
  if (part.written == 0) {
    h5::File& file = part.path.empty() ? files.main_file() : files.create_shard(part.path);
    part.writer = std::make_unique<CaseGroupWriter>(file, header, part.cases, state_->storage);
  }
  ensure(part.writer != nullptr, "each case is written once");
  part.writer->write(index - part.cases.begin, prepared);
  std::ranges::copy(prepared.summary.channels,
                    &state.statistics[index * state_->storage.format.channels]);
  if (++part.written < part.cases.size()) return;
  state.totals.add(part.cases.begin, part.writer->finish());
  part.writer.reset();
  if (!part.path.empty()) files.close_shard(part.path);
}

void CaseWriter::add_to_record(std::string_view key, Tree value) {
  state_->header.preprocessing.set(key, std::move(value));
  state_->files.update_record();
}

void CaseWriter::publish() {
  for (size_t index = 0; index < state_->splits.size(); ++index) {
    const Split& split = state_->splits[index];
    const CaseSplitState& state = state_->states[index];
    for (const CasePart& part : state.parts) {
      ensure(part.written == part.cases.size(), "a split has all its cases");
    }
    record_mean_and_std(state_->files.main_file().group(split.name), split.cases, state.statistics,
                        state_->storage.format);
  }
  state_->files.publish(state_->content_hash());
}

}  // namespace convoy
