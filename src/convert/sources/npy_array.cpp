#include "npy_array.h"

#include <cmath>

#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/hdf5/h5.h"
#include "convoy/io/text/utf8.h"

namespace convoy {
namespace {

/// Of a square with that many pixels; 0 if there is none, or only a very small one.
int64_t square_side(int64_t pixels) {
  constexpr int64_t least_side = 8;
  const int64_t side =
      std::llround(std::sqrt(static_cast<double>(std::min(pixels, input_limit::image_pixels))));
  return side >= least_side && side * side == pixels ? side : 0;
}

int64_t stored_value_bytes(const ValueType& type) {
  return checked_mul(type.bytes, type.kind == 'U' ? 4 : 1);
}

/// All its rows in C order. Throws InputError with only the cause, and the `fix` for one that is
/// too large.
std::string read_all_rows(const NpyArray& array, const std::string& fix) {
  const NpyHeader& header = array.header;
  const int64_t value_bytes = stored_value_bytes(header.type);
  const int64_t count = element_count(header.shape);
  if (count == 0 || value_bytes < 1) throw InputError("its rows are empty; {}", fix);
  if (count > input_limit::side_file_bytes / value_bytes) {
    throw InputError("it is over the limit of {} for labels or other arrays beside the images; {}",
                     format_bytes(input_limit::side_file_bytes), fix);
  }
  RowStream stream(array.file, header.bytes, header.shape, value_bytes, header.is_fortran);
  std::string values;
  for (int64_t row = 0; row < array.rows(); ++row) values += stream.read(row);
  return values;
}

std::vector<std::string> texts_in(std::string_view values, const ValueType& type) {
  std::vector<std::string> texts;
  for (size_t at = 0; at < values.size(); at += stored_value_bytes(type)) {
    std::string text(values.substr(at, stored_value_bytes(type)));
    if (type.kind == 'U') text = recoded(text, type.is_big_endian ? "UTF-32BE" : "UTF-32LE");
    texts.push_back(as_utf8(text.substr(0, text.find('\0'))));
  }
  return texts;
}

/// The place of the single 1 in each row.
std::vector<double> hot_places(const std::vector<double>& values, int64_t width) {
  std::vector<double> places;
  for (size_t first = 0; first < values.size(); first += width) {
    if (!std::isnan(places.emplace_back(hot_position(&values[first], width, 1)))) continue;
    throw InputError(
        "its row {} is not one-hot; choose other labels with --labels NAME, or give --labels none",
        places.size() - 1);
  }
  return places;
}

class NpyRowArray final : public RowArray {
 public:
  /// Gives a row's bytes in C order.
  using RowSource = std::function<std::string(int64_t row)>;

  NpyRowArray(const NpyArray& array, const AxisOrder& image_axes, RowSource stored_row)
      : type_(array.header.type), stored_row_(std::move(stored_row)) {
    const Shape& shape = array.header.shape;
    const int64_t row_bytes = array.row_values() * stored_value_bytes(type_);
    origin = array.file.name();
    path = array.file.entry().path;
    holds_reals = type_.kind == 'f';
    format = {.name = without_split_word(array.name),
              .row_shape = {shape.begin() + 1, shape.end()},
              .row_bytes = row_bytes};
    if (array.holds_text()) {
      format.row_bytes = 4 * row_bytes + element_count(format.row_shape);  // as "\xNN"
      return;
    }
    format.type = h5::array_type(type_.kind, type_.bytes, type_.is_big_endian);
    map_ = image_axes.order_of_maps(shape);
    if (map_ && !image_axes.lines_up_with(*map_)) map_.reset();
    if (!map_) return;
    format.row_shape = map_->image_shape();
    format.row_shape.resize(shape.size() - 1);
    image_extents = format_of_shape(image_axes.image_shape(), DType::u8).extents();
  }

  std::string read(int64_t row) override {
    const std::string stored = stored_row_(row);
    if (format.holds_text()) return join(texts_in(stored, type_), {"\0", 1}) + '\0';
    std::string values(stored);
    if (!map_) return values;
    map_->reorder(reinterpret_cast<const std::byte*>(stored.data()), 1, type_.bytes,
                  reinterpret_cast<std::byte*>(values.data()));
    return values;
  }

  std::string read_as_text(int64_t row) override {
    if (format.holds_text()) return texts_in(stored_row_(row), type_).front();
    double number = 0;
    read_values(stored_row_(row), type_, {&number, 1});
    return format_real(number);
  }

 private:
  ValueType type_;
  RowSource stored_row_;
  std::optional<AxisOrder> map_;
};

}  // namespace

NpyArray::NpyArray(const ArrayFile& its_file)
    : file(its_file), name(Path(file.base()).stem()), header(file.read(read_npy_header)) {}

std::string NpyArray::split() const {
  return split_named_in(is_split_name(name) ? name : file.entry().path);
}

bool NpyArray::could_be_field() const {
  return rank() >= 3 && header.type.is_number() && element_count(header.shape) > rows();
}

bool NpyArray::holds_flat_images() const {
  if (rank() != 2) return false;
  const int64_t width = header.shape[1];
  return square_side(width) > 0 || (width % 3 == 0 && square_side(width / 3) > 0);
}

bool is_npy_name(std::string_view path) {
  return lowercase(path).ends_with(".npy");
}

AxisOrder axes_of_images(const NpyArray& array, const std::string& layout) {
  if (array.rank() != 2 || layout.size() == 2) return npy_axes(array.header.shape, layout);
  const int64_t width = array.header.shape[1];
  if (const int64_t side = square_side(width); side > 0) return {{array.rows(), side, side}, "nhw"};
  const int64_t side = square_side(width / 3);
  if (layout == "nchw") return {{array.rows(), 3, side, side}, layout};
  if (layout == "nhwc") return {{array.rows(), side, side, 3}, layout};
  throw InputError(
      "its rows of {} values could be colour images of {}x{}; give --layout nchw if a row has all "
      "its red values first, then the green and the blue, or else --layout nhwc",
      width, side, side);
}

std::unique_ptr<Reader> open_npy_images(const NpyArray& array, const std::string& layout) {
  const auto axes = [&] { return axes_of_images(array, layout); };
  return open_npy_rows(array, array.rows(), while_reading(array.file.name(), axes));
}

std::unique_ptr<Reader> open_npy_rows(const NpyArray& array, int64_t rows, const AxisOrder& axes) {
  const NpyHeader& header = array.header;
  while_reading(array.file.name(), [&] { check_row_count(rows); });
  Shape fortran_shape = header.is_fortran ? header.shape : Shape();
  if (header.is_fortran && rows != array.rows()) fortran_shape.insert(fortran_shape.begin(), 1);
  return open_rows(array.file, {.header_bytes = header.bytes,
                                .rows = rows,
                                .type = header.type,
                                .axes = axes,
                                .fortran_shape = fortran_shape});
}

std::vector<double> read_npy_numbers(const NpyArray& array, int64_t& width) {
  const ValueType& type = array.header.type;
  if (array.rank() > 2 || array.rows() < 1 || !type.is_number()) return {};
  return while_reading(array.file.name(), [&] {
    const std::string values = read_all_rows(array, "give --labels none");
    std::vector<double> numbers(element_count(array.header.shape));
    read_values(values, type, numbers);
    width = std::ssize(numbers) / array.rows();
    return numbers;
  });
}

NumberRows read_npy_number_rows(const NpyArray& array) {
  NumberRows numbers{array.name, array.file.name()};
  numbers.values = read_npy_numbers(array, numbers.width);
  return numbers;
}

std::vector<int32_t> read_npy_labels(const NpyArray& array, Catalogue& catalogue) {
  const ValueType& type = array.header.type;
  const bool is_text = array.is_vector() && array.holds_text();
  std::vector<int32_t> labels;
  std::vector<double> numbers;
  while_reading(array.file.name(), [&] {
    if (!is_text) type.check();
    const std::string values = read_all_rows(array, "choose other labels with --labels NAME");
    if (is_text) {
      for (const std::string& name : catalogue.listed_classes)
        catalogue.declared_classes.insert(catalogue.classes.add(name));
      for (const std::string& text : texts_in(values, type))
        labels.push_back(catalogue.classes.add(text));
      return;
    }
    numbers.resize(element_count(array.header.shape));
    read_values(values, type, numbers);
    const int64_t width = std::ssize(numbers) / array.rows();
    if (width > 1) numbers = hot_places(numbers, width);
  });
  return is_text ? labels
                 : catalogue.numbered_labels(numbers, catalogue.listed_classes, array.file.name());
}

std::unique_ptr<RowArray> read_npy_rows(const NpyArray& array, const AxisOrder& images) {
  if (!array.holds_text() && !array.header.type.is_number()) return nullptr;
  return while_reading(array.file.name(), [&] {
    std::string values =
        read_all_rows(array, fmt::format("leave it out with --drop-array {}", array.name));
    const size_t row_bytes = values.size() / array.rows();
    return std::make_unique<NpyRowArray>(array, images,
                                         [all = std::move(values), row_bytes](int64_t row) {
                                           return all.substr(row * row_bytes, row_bytes);
                                         });
  });
}

std::unique_ptr<RowArray> stream_npy_rows(const NpyArray& array, const AxisOrder& images) {
  const NpyHeader& header = array.header;
  return while_reading(array.file.name(), [&] {
    if (array.row_values() > input_limit::sample_values / header.type.bytes) {
      throw InputError("its rows are too large to copy; leave it out with --drop-array {}",
                       array.name);
    }
    const auto rows = std::make_shared<RowStream>(array.file, header.bytes, header.shape,
                                                  header.type.bytes, header.is_fortran);
    return std::make_unique<NpyRowArray>(array, images,
                                         [rows](int64_t row) { return rows->read_or_stop(row); });
  });
}

}  // namespace convoy
