#include <fcntl.h>
#include <hdf5.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <map>
#include <numeric>
#include <thread>

#include "convoy/base/error.h"
#include "convoy/data/dataset.h"
#include "convoy/data/dataset_writer.h"
#include "convoy/data/describe.h"
#include "convoy/io/hdf5/tensor_file.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace convoy {
namespace {

/// An array as another program would write it.
struct Stored {
  std::string name;
  std::vector<hsize_t> shape;
  hid_t type = H5T_STD_U8LE;
  std::vector<double> values;  ///< Empty: 0, 1, 2 and so on.
  std::vector<hsize_t> chunk;
  bool gzip = false;
};

void write_array(hid_t file, Stored array) {
  const auto rank = static_cast<int>(array.shape.size());
  const hid_t space = H5Screate_simple(rank, array.shape.data(), nullptr);
  if (array.values.empty()) {
    array.values.resize(H5Sget_simple_extent_npoints(space));
    std::iota(array.values.begin(), array.values.end(), 0.0);
  }
  const hid_t link = H5Pcreate(H5P_LINK_CREATE);
  H5Pset_create_intermediate_group(link, 1);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  if (!array.chunk.empty()) H5Pset_chunk(creation, rank, array.chunk.data());
  if (array.gzip) H5Pset_deflate(creation, 1);
  const hid_t data =
      H5Dcreate2(file, array.name.c_str(), array.type, space, link, creation, H5P_DEFAULT);
  REQUIRE(H5Dwrite(data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.values.data()) >=
          0);
  for (const hid_t id : {data, creation, link, space}) H5Idec_ref(id);
}

class Files {
 public:
  Path file_of(const std::vector<Stored>& arrays) {
    Path path = folder / fmt::format("{}.h5", count_++);
    const hid_t file = H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT);
    for (const Stored& array : arrays) write_array(file, array);
    H5Fclose(file);
    return path;
  }

  std::unique_ptr<Dataset> open(const std::vector<Stored>& arrays, DatasetLocation location = {}) {
    location.file = file_of(arrays);
    return open_dataset(location);
  }

  ScratchFolder folder;

 private:
  int count_ = 0;
};

template <class Pixel>
struct Contents {
  std::vector<Pixel> pixels;
  std::vector<int32_t> labels;
};

template <class Pixel = uint8_t>
Contents<Pixel> read_rows(Dataset& dataset, Range rows) {
  REQUIRE(size_of(dataset.info().pixel_type) == sizeof(Pixel));
  RowBuffer buffer(dataset.info().fields(), rows.size());
  buffer.pad(0);
  dataset.read(rows, buffer, 0);
  return {{buffer.find<Pixel>(field::image), buffer.find<Pixel>(field::image, rows.size())},
          {buffer.find<int32_t>(field::label), buffer.find<int32_t>(field::label, rows.size())}};
}

/// What this process has got from read calls so far.
int64_t bytes_read() {
  return std::stoll(split(read_file("/proc/self/io"), ' ').at(1));
}

TEST_CASE_METHOD(Files, "a written dataset reads back and is described") {
  const Path path = folder / "pets.h5";
  const std::vector<uint8_t> pixels{0, 51, 255, 255, 51, 255, 0, 51, 255, 255, 51, 255};
  const SplitHeader train{
      .name = "train", .rows = 4, .image_shape = {1, 1, 3}, .labels = {1, 0, 1, 1}};
  DatasetWriter writer(
      path,
      {.classes = {"cat", "żubr"}, .preprocessing = Tree::table({{"size", 1}}), .splits = {train}});
  writer.write(0, 1, std::as_bytes(std::span(pixels).subspan(3)));
  writer.write(0, 0, std::as_bytes(std::span(pixels).first(3)));
  CHECK_FALSE(std::filesystem::exists(path));
  writer.publish();

  const auto dataset = open_dataset({.file = path});
  CHECK(dataset->info().name == "pets.h5:train");
  CHECK(dataset->info().image_shape == Shape{1, 1, 3});
  CHECK(dataset->info().classes == std::vector<std::string>{"cat", "żubr"});
  CHECK(read_rows(*dataset, {0, 4}).pixels == pixels);
  CHECK(read_rows(*dataset, {1, 3}).labels == std::vector{0, 1});

  const DatasetDescription dataset_description = describe_dataset({.file = path});
  const Tree description = to_tree(dataset_description);
  CHECK(to_json(description.at("splits").at("train").at("mean")) == "[0.5,0.2,1.0]");
  CHECK(to_json(description.at("splits").at("train").at("std")) == "[0.5,0.0,0.0]");
  CHECK(description.at("preprocessing").at("size").integer() == 1);
  CHECK_THAT(format_description(dataset_description), mentions("train: 4 samples of 1x1x3 uint8"));
  CHECK_THAT(format_description(dataset_description), mentions("cat: 1, żubr: 3"));
  CHECK_FALSE(is_checkpoint_file(path));
}

TEST_CASE_METHOD(Files, "only the arrays are required, in any numeric type") {
  const auto bare = open({{"all/images", {2, 1, 2}}});
  CHECK(bare->info().image_shape == Shape{1, 2, 1});
  CHECK_FALSE(bare->info().has_labels);
  CHECK(read_rows(*bare, {0, 2}).labels == std::vector{0, 0});

  const auto deep =
      open({{"a/images", {2, 1, 2}, H5T_STD_U16BE}, {"a/labels", {2, 1}, H5T_STD_I64BE}});
  CHECK(read_rows<uint16_t>(*deep, {1, 2}).pixels == std::vector<uint16_t>{2, 3});
  CHECK(read_rows<uint16_t>(*deep, {1, 2}).labels == std::vector{1});

  const auto other = open({{"a/images", {1, 1, 2}, H5T_STD_I16LE, {-300, 7}}});
  CHECK(read_rows<float>(*other, {0, 1}).pixels == std::vector<float>{-300, 7});

  const auto packed = open({{"a/images", {5, 2, 2}, H5T_STD_U8LE, {}, {2, 1, 2}, true}});
  CHECK(read_rows(*packed, {3, 4}).pixels == std::vector<uint8_t>{12, 13, 14, 15});

  const auto foreign = open({{"x", {3, 1, 1}}, {"y", {3}}}, {.inputs = "/x", .labels = "/y"});
  CHECK(read_rows(*foreign, {0, 3}).labels == std::vector{0, 1, 2});
}

TEST_CASE_METHOD(Files, "channels-first is transposed, and an unclear layout is never guessed") {
  const auto told = open({{"a/images", {2, 2, 1, 3}, H5T_IEEE_F64LE}});
  CHECK(told->info().image_shape == Shape{1, 3, 2});
  CHECK(read_rows<float>(*told, {1, 2}).pixels == std::vector<float>{6, 9, 7, 10, 8, 11});
  CHECK(open({{"a/images", {1, 1, 5, 6, 7}}})->info().image_shape == Shape{5, 6, 7, 1});
  CHECK(open({{"a/images", {1, 5, 6, 7, 2}}})->info().image_shape == Shape{5, 6, 7, 2});

  const Stored wide{"a/images", {1, 8, 6, 5}};
  CHECK_THROWS_WITH(open({wide}), mentions("which axis holds the channels"));
  CHECK_THROWS_WITH(open({{"a/images", {1, 3, 3, 3}}}), mentions("which axis holds the channels"));
  CHECK(open({wide}, {.layout = "nchw"})->info().image_shape == Shape{6, 5, 8});
  CHECK(open({wide}, {.layout = "nhwc"})->info().image_shape == Shape{8, 6, 5});
  CHECK_THROWS_WITH(open({wide}, {.layout = "chw"}), mentions("unknown layout 'chw'"));
}

TEST_CASE_METHOD(Files, "the axes may be stored in any order") {
  std::string layout = "chnw";
  const std::map<char, hsize_t> extents{{'n', 5}, {'h', 2}, {'w', 3}, {'c', 4}};
  do {
    Stored images{"x"};
    std::map<char, hsize_t> strides;
    for (const char axis : layout) {
      images.shape.push_back(extents.at(axis));
      for (auto& [outer, stride] : strides) stride *= extents.at(axis);
      strides[axis] = 1;
    }
    std::vector<uint8_t> expected;
    for (hsize_t i = 24; i < 96; ++i) {
      expected.push_back(i / 24 * strides['n'] + i / 12 % 2 * strides['h'] +
                         i / 4 % 3 * strides['w'] + i % 4 * strides['c']);
    }
    INFO(layout);
    CHECK(read_rows(*open({images}, {.layout = layout}), {1, 4}).pixels == expected);
  } while (std::next_permutation(layout.begin(), layout.end()));
}

TEST_CASE_METHOD(Files, "labels may be a row or one-hot, and may count from one") {
  const Stored images{"x", {3, 2, 2}};
  const auto labels_of = [&](const Stored& labels, int64_t first = 0) {
    return read_rows(*open({images, labels}, {.first_label = first}), {0, 3}).labels;
  };
  CHECK(labels_of({"y", {1, 3}, H5T_IEEE_F64BE, {3, 1, 2}}, 1) == std::vector{2, 0, 1});
  CHECK(labels_of({"y", {3, 2}, H5T_STD_I32LE, {0, 1, 1, 0, 0, 1}}) == std::vector{1, 0, 1});
  CHECK(labels_of({"y", {2, 3}, H5T_STD_U8LE, {0, 0, 1, 1, 1, 0}}) == std::vector{1, 1, 0});
  CHECK_THROWS_WITH(labels_of({"y", {3, 2}, H5T_STD_U8LE, {0, 1, 1, 0, 1, 1}}),
                    mentions("row 2 is not one-hot"));
  CHECK_THROWS_WITH(labels_of({"y", {3}}, 1), mentions("row 0 has the label 0"));
}

TEST_CASE_METHOD(Files, "labels are not taken from another split, nor for class names") {
  const Stored labels{"labels", {3}};
  CHECK_FALSE(open({{"x_test", {3, 2, 2}}, labels})->info().has_labels);
  CHECK(open({{"x_train", {3, 2, 2}}, labels})->info().has_labels);
  const auto named = open({{"x", {3, 2, 2}}, {"classes", {3}}}, {.labels = "/classes"});
  CHECK(named->info().classes.empty());
}

TEST_CASE_METHOD(Files, "a file that is no usable dataset is refused with the cause") {
  const Stored images{"train/images", {3, 2, 2}};
  CHECK_THROWS_WITH(open({images, {"val/images", {1, 2, 2}}}, {.split = "test"}),
                    mentions("no split 'test'") && mentions("train, val"));
  CHECK_THROWS_WITH(open({{"m", {3, 2}}}), mentions("it holds /m (3x2)"));
  CHECK_THROWS_WITH(open({images}, {.inputs = "/no/such"}), mentions("no such array"));
  CHECK_THROWS_WITH(open({{"train/images", {0, 2, 2}}}), mentions("empty"));
  CHECK_THROWS_WITH(open({{"train/images", {3}}}), mentions("its shape is 3,"));
  CHECK_THROWS_WITH(open({images, {"train/labels", {2}}}), mentions("2 labels for 3 images"));
  CHECK_THROWS_WITH(open({images, {"train/labels", {3, 2, 2}}}), mentions("one class number"));

  const Path path = folder / "other.h5";
  CHECK_THROWS_WITH(open_dataset({.file = path}), mentions("other.h5: No such file"));
  write_file(path, "some text");
  CHECK_THROWS_WITH(open_dataset({.file = path}), mentions("not an HDF5 file"));
  const std::string whole = read_file(file_of({images}));
  write_file(path, whole.substr(0, whole.size() - 4));
  CHECK_THROWS_WITH(open_dataset({.file = path}), mentions("truncated"));

  TensorFileWriter newer(path);
  newer.set_attribute("format_version", 5);
  newer.publish();
  CHECK_THROWS_WITH(open_dataset({.file = path}), mentions("use a newer convoy"));
}

TEST_CASE_METHOD(Files, "bad pixels and labels are refused by row") {
  const Path path = file_of({{"a/images", {6, 1, 1}, H5T_IEEE_F32LE, {0, NAN, 0, 0, 0, 0}},
                             {"a/labels", {6}, H5T_IEEE_F64LE, {2, 0, -1, 0.5, 1e12, 3}}});
  const auto dataset = open_dataset({.file = path});
  dataset->limit_labels(3);
  CHECK(read_rows<float>(*dataset, {0, 1}).labels == std::vector{2});
  for (int64_t row = 1; row < 6; ++row) {
    CHECK_THROWS_WITH(read_rows<float>(*dataset, {row, row + 1}),
                      mentions(fmt::format("row {} has", row)));
  }
  CHECK(to_tree(describe_dataset({.file = path}))
            .at("splits")
            .at("a")
            .at("invalid_labels")
            .integer() == 3);
}

TEST_CASE_METHOD(Files, "reading takes no lock, and fetches only the rows asked for") {
  const auto chunk = GENERATE(std::vector<hsize_t>{}, std::vector<hsize_t>{200, 10, 10});
  const Path path = file_of(
      {{"a/images", {2000, 10, 10}, H5T_STD_U8LE, {}, chunk}, {"a/labels", {2000}, H5T_STD_I32LE}});
  const int holder = ::open(path.c_str(), O_RDONLY);
  REQUIRE(flock(holder, LOCK_EX) == 0);
  const auto dataset = open_dataset({.file = path});
  close(holder);

  read_rows(*dataset, {1999, 2000});  // The first read also fetches the labels and the index.
  const int64_t before = bytes_read();
  for (int64_t row = 0; row < 2000; row += 200) read_rows(*dataset, {row, row + 50});
  CHECK(bytes_read() - before < 500 * 100 * 101 / 100);
}

void write_tensors(const Path& path) {
  TensorFileWriter writer(path);
  writer.write("model/head/weight", {2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6});
  writer.write("count", {}, std::vector<float>{9});
  writer.set_attribute("kind", "checkpoint");
  writer.set_attribute("job", std::string(100000, 'x'));
  writer.set_attribute("step", int64_t{1} << 60 | 1);
  writer.publish();
}

TEST_CASE_METHOD(Files, "tensor files read back, and equal content gives equal bytes") {
  write_tensors(folder / "a.h5");
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));  // HDF5's clock counts seconds.
  write_tensors(folder / "b.h5");
  CHECK((read_file(folder / "a.h5") == read_file(folder / "b.h5")));
  CHECK(is_checkpoint_file(folder / "a.h5"));

  const TensorFileReader reader(folder / "a.h5");
  CHECK(reader.names() == std::vector<std::string>{"count", "model/head/weight"});
  CHECK(reader.shape("model/head/weight") == Shape{2, 3});
  std::vector<float> values(6);
  reader.read("model/head/weight", values);
  reader.read("count", std::span(values).first(1));
  CHECK(values == std::vector<float>{9, 2, 3, 4, 5, 6});
  CHECK(reader.text_attribute("job").value_or("").size() == 100000);
  CHECK(reader.integer_attribute("step") == (int64_t{1} << 60 | 1));
  CHECK_FALSE(reader.integer_attribute("absent").has_value());
  CHECK_THROWS_AS(reader.integer_attribute("kind"), InputError);
  CHECK_THROWS_AS(reader.read("count", values), InputError);
  CHECK_THROWS_AS(reader.shape("absent"), InputError);
}

/// Makes writes beyond a file size fail, as a full disk does.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &original_);
    const rlimit limit{bytes, original_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &original_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit original_{};
};

TEST_CASE_METHOD(Files, "a failed write leaves no file, and later writes work") {
  for (const rlim_t bytes : {0, 500, 3000, 50000}) {
    std::string message;
    try {
      const FileSizeLimit limit(bytes);
      write_tensors(folder / "a.h5");
    } catch (const Error& error) {
      message = error.what();
    }
    CHECK_THAT(message, mentions("a.h5: File too large"));
    CHECK(std::filesystem::is_empty(folder.path()));
  }
  write_tensors(folder / "a.h5");
  CHECK(is_checkpoint_file(folder / "a.h5"));
}

}  // namespace
}  // namespace convoy
