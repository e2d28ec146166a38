// The part of HDF5 that convoy uses. Any thread may call it: one mutex guards the library, which
// sites often build without thread safety. A failure throws one message with the file and the
// cause: as fail_to_read() does for a file that is read, WriteError for one that is written.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/base/text.h"
#include "convoy/base/tree.h"
#include "convoy/io/concurrency.h"
#include "convoy/io/read_cost.h"

namespace convoy::h5 {

/// Owns an HDF5 identifier of any kind.
class Handle {
 public:
  explicit Handle(int64_t id = -1) : id_(id) {}
  ~Handle();
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&&) = delete;

  int64_t id() const { return id_; }
  int64_t release() { return std::exchange(id_, -1); }

 private:
  int64_t id_;
};

/// Which other files a file that is read may refer to. src/io/hdf5/references.h has the reasons.
enum class Reach { own_folder, no_virtual_arrays, own_file };

/// Whether the path stays in the folder that it starts from, symbolic links aside.
bool leads_down(const Path& path);

/// Where an object lies, so that errors can name it.
struct Place {
  Path file;
  std::string path;  ///< "/train/images"; empty for the root.
  bool writing = false;
  Reach reach = Reach::own_folder;

  /// Throws the library's last error if `result` is negative, else returns it.
  int64_t check(int64_t result) const;
  Handle own(int64_t id) const { return Handle(check(id)); }
  [[noreturn]] void fail(const std::string& cause) const;
  template <class First, class... Rest>
  [[noreturn]] void fail(fmt::format_string<const First&, const Rest&...> cause, const First& first,
                         const Rest&... rest) const {
    fail(fmt::format(cause, first, rest...));
  }
  Place child(const std::string& name) const;
  /// For messages: "/train/images in scans.h5", or the file alone for the root.
  std::string name() const {
    return path.empty() ? file.string() : fmt::format("{} in {}", path, file);
  }
};

/// A group or an array.
class Object {
 public:
  Object(Handle handle, Place place) : handle_(std::move(handle)), place_(std::move(place)) {}
  const Place& place() const { return place_; }

  /// Gives a text, a number, or a flat list of those, and null for any other or a missing one.
  Tree attribute(const std::string& name) const;
  /// The same for a text. It is empty if the attribute is anything else.
  std::string text_attribute(const std::string& name) const;

  /// A compound attribute as a table of lists, one for each member; else null. A reference becomes
  /// the path that it leads to.
  Tree attribute_columns(const std::string& name) const;

  /// `value` is text, an integer or a list of reals.
  void set_attribute(const std::string& name, const Tree& value);
  void set_fixed_length_attribute(const std::string& name, const std::string& text);

 protected:
  void write_attribute(const std::string& name, int64_t type, const Shape& shape,
                       const void* values);

  Handle handle_;
  Place place_;
};

struct Storage {
  int64_t value_bytes = 0;
  Shape chunk;  ///< Empty for an array without chunks.
  bool is_filtered = false;
  bool is_elsewhere = false;  ///< Virtual, or in another file than the one that was opened.
};

constexpr size_t most_region_axes = 5;

/// A range along each axis of an array. Those axes that the array lacks keep these values.
struct Region {
  static Region of_all(const Shape& shape);

  Range along(size_t axis) const { return {corner[axis], corner[axis] + size[axis]}; }
  int64_t values() const {
    return std::reduce(size.begin(), size.end(), int64_t{1}, std::multiplies());
  }

  std::array<int64_t, most_region_axes> corner{};
  std::array<int64_t, most_region_axes> size{1, 1, 1, 1, 1};
};

class DirectReader;
class RawFile;

/// What HDF5 calls a dataset. Its rows are the slices along an axis, by default the first.
class Array : public Object {
 public:
  Array(Handle handle, Place place);

  const Shape& shape() const { return shape_; }
  const Storage& storage() const { return storage_; }
  bool holds_numbers() const;
  bool holds_reals() const;
  bool holds_text() const;
  bool is_ragged() const;

  /// Whether the elements are of `type`, in either byte order.
  bool holds(DType type) const;

  /// Where its values lie in the file, if they do so together and as `type`.
  std::optional<int64_t> plain_offset(DType type) const {
    return plain_type_ == type ? std::optional(offset_) : std::nullopt;
  }

  /// From now on read() along the first axis goes around the library, if the array's storage and
  /// filters allow that. `sharers` arrays divide the memory for chunks' addresses among them.
  void read_directly(int64_t sharers = 1);
  Concurrency concurrency() const;
  const DirectReader* direct_reader() const { return direct_.get(); }

  /// Unless it needs_library(), this closes the library's handle, which holds much memory. Only
  /// reads along the first axis and advice may follow. Without a descriptor, each opens the file.
  void leave_library(bool keeps_descriptor);
  bool needs_library() const;

  /// For arrays that are read directly. The first gives the memory for the decoded rows that it
  /// keeps, and the second is as in DirectReader.
  int64_t direct_slab_bytes() const;
  int64_t share_slab_with(Array& other);

  /// Whether the file that holds it is sealed; see seal().
  bool is_sealed() const;

  /// Throws unless all of `rows` along `axis` was written. HDF5 would read the rest as zeros.
  void require_written(Range rows, size_t axis = 0) const;

  /// Throws if the array is contiguous, and its last rows are a hole in the file. That is all that
  /// shows of a writer that stopped early.
  void require_written_end() const;

  /// These convert from the stored type. Where slab_rows() says so, they keep the rows of the
  /// chunks that were decoded last. Only the first such read calls operator new.
  void read(Range rows, DType type, void* values, size_t axis = 0) const;
  void read(Range rows, double* values, size_t axis = 0) const;

  /// Reads a region in the stored order of axes, as `type` or without one as double. It keeps
  /// nothing, and of a plain array it fetches at most 2.5 times the bytes of a large region.
  void read(const Region& region, std::optional<DType> type, std::byte* values) const;
  /// For a region of that size, wherever it lies.
  ReadCost cost_of(const Region& region) const;

  /// Reads the rows from `first` on to a place each. False unless they lie in the file as `type`.
  bool read_scattered(int64_t first, DType type, std::span<std::byte* const> places) const;

  std::string read_ragged(int64_t row) const;

  /// Its file's device and inode, and its address there: the same whichever links lead to it.
  std::string id() const;

  /// For a virtual array, calls visit(source, the whole rows that it shows of that) for each.
  void visit_sources(
      const std::function<void(const Array&, const std::vector<Range>&)>& visit) const;

  /// The paths of the dimension scales on the first axis.
  std::vector<std::string> scales() const;

  /// A small array as a flat list of text or numbers; null if it holds anything else.
  Tree read_list() const;
  Tree read_list(Range rows) const;

  void write(Range rows, DType type, const void* values);

  /// Empty for a type whose values hold pointers: references, and texts or lists of varying length.
  std::string serialised_type() const;

  /// In the array's own type, which for texts of varying length is a pointer to each.
  void read_raw(Range rows, void* values, size_t axis) const;
  void write_raw(Range rows, const void* values);

  /// `packed` is the chunk that starts at `row`, in zlib's format.
  void write_deflated(int64_t row, std::string_view packed);

  /// Advice to the kernel's page cache.
  void stop_reading_ahead() const;
  void drop_cached_pages() const;

 private:
  Handle stored_type() const;
  int type_class() const;
  int64_t row_bytes() const { return element_count(shape_) / shape_[0] * storage_.value_bytes; }

  /// The memory and file dataspaces that select `rows`.
  std::pair<Handle, Handle> select(Range rows, size_t axis) const;

  int64_t count_written_chunks() const;

  void read_through_library(Range rows, int64_t memory_type, void* values, size_t axis) const;

  /// Makes the slab hold `row`.
  void load_slab(int64_t row, size_t axis) const;

  /// Decoded rows, in the stored type and order of axes.
  struct Slab {
    Range rows;
    size_t axis = 0;
    std::unique_ptr<std::byte[]> values;
    std::vector<std::byte> conversion;  // for values on their way to another type
  };

  Shape shape_;
  Storage storage_;
  mutable Slab slab_;  // The library's lock guards it.
  int descriptor_ = -1;
  std::shared_ptr<RawFile> file_;  // It is null in a file that is written.
  std::shared_ptr<DirectReader> direct_;
  int64_t offset_ = -1;              // in the file, where the array is contiguous
  std::optional<DType> plain_type_;  // where it also needs no conversion
};

/// zlib's level for deflated arrays. Higher ones are several times slower, and save only a few
/// percent of a photograph.
constexpr int deflate_level = 1;

enum class Kind { missing, group, array };

/// Names may hold "/". Objects carry no timestamps, so equal calls give equal bytes.
class Group : public Object {
 public:
  using Object::Object;

  Kind kind_of(const std::string& name) const;
  bool has_array(const std::string& name) const { return kind_of(name) == Kind::array; }
  std::vector<std::string> children() const;  ///< Sorted.
  /// The paths from here of all that lies below. A group that several links lead to is entered
  /// once.
  std::vector<std::string> descendants() const;
  Group group(const std::string& name) const;
  Array array(const std::string& name) const;

  /// These also make missing groups on the way. Arrays are contiguous, unless they are deflated
  /// in chunks of `deflated_rows`. With `columns`, the texts form a matrix.
  Group make_group(const std::string& name);
  Array make_array(const std::string& name, const Shape& shape, DType type,
                   int64_t deflated_rows = 0);
  void make_text_array(const std::string& name, std::span<const std::string> texts,
                       int64_t columns = 0);
  /// `type` is as from Array::serialised_type(), or empty for texts.
  Array make_raw_array(const std::string& name, const Shape& shape, const std::string& type);

 private:
  void make_parents(const std::string& name);
  Handle make_dataset(const std::string& name, const Shape& shape, int64_t type,
                      int64_t deflated_rows);
};

/// A file's root group. No file locks are taken, since they fail on Lustre and NFS.
class File : public Group {
 public:
  static File open(const Path& path, Reach reach = Reach::own_folder);

  /// Messages name the file `shown_as`. In a `checksummed` file the library notices damage to its
  /// own structures, which it may otherwise crash or hang on. Texts of variable length have no such
  /// protection, so it should have none.
  static File create(const Path& path, const Path& shown_as, bool checksummed = false);

  int64_t bytes() const;
  bool is_sealed() const;

  /// Writes what is buffered. The file's other objects must be destroyed first.
  void close();

 private:
  using Group::Group;
};

/// Appends a mark to a closed file, past the end that HDF5 knows. The library ignores the mark when
/// it reads, and cuts it off when it closes a file that it opened for writing. So a copy of the
/// file stays sealed, and an edit with h5py or any other HDF5 program breaks the seal.
void seal(const Path& file, const Path& shown_as);

/// Returns the serialised HDF5 type of NumPy's numbers of that `kind`, which is 'u', 'i' or 'f'.
std::string array_type(char kind, int64_t bytes, bool is_big_endian);

/// For a file with these first bytes, in a format that came before HDF5, says what the format is
/// and how to make HDF5 of it. The result is empty for any other file.
std::string fix_for_older_format(std::string_view start);

/// The version of the library that was loaded, such as "1.10.8".
std::string version();

}  // namespace convoy::h5
