#include "convoy/onnx/file.h"

#include <fstream>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/base/plugin.h"
#include "plugin/encoder.h"

namespace convoy::onnx {
namespace {

const Encoder& encoder() {
  static const Encoder* const loaded =
      reinterpret_cast<const Encoder* (*)()>(load_plugin("libonnx", "libonnx and protobuf"))();
  return *loaded;
}

/// Small tensors stay in the model, where shape inference needs them. The others start at pages, so
/// that a runtime can map them.
ExternalData lay_out_data(const Model& model, const Path& file, bool is_external) {
  constexpr int64_t page_bytes = 4096;
  constexpr int64_t least_external_bytes = 1024;
  ExternalData layout{external_data_path(file).filename()};
  int64_t end = 0;
  for (const Initializer& tensor : model.initializers) {
    std::optional<int64_t>& offset = layout.offsets.emplace_back();
    if (!is_external || tensor.bytes() < least_external_bytes) continue;
    offset = round_up(end, page_bytes);
    end = *offset + tensor.bytes();
  }
  return layout;
}

/// Gathers small pieces into large writes.
class Appender {
 public:
  explicit Appender(const Path& destination) : file(destination) {}

  void add(const std::string& bytes) {
    constexpr size_t most_waiting_bytes = 1 << 20;
    size_ += std::ssize(bytes);
    if (waiting_.size() + bytes.size() <= most_waiting_bytes) {
      waiting_ += bytes;
      return;
    }
    flush();
    append_file(file.temporary(), bytes);
  }

  void pad_to(int64_t offset) { add(std::string(offset - size_, '\0')); }
  void flush() { append_file(file.temporary(), std::exchange(waiting_, {})); }

  PendingFile file;

 private:
  std::string waiting_;
  int64_t size_ = 0;
};

}  // namespace

bool has_external_data(const Model& model, int64_t inline_bytes) {
  int64_t bytes = 0;
  for (const Initializer& tensor : model.initializers) bytes += tensor.bytes();
  return bytes > inline_bytes;
}

Path external_data_path(const Path& file) {
  return file.string() + ".data";
}

bool is_own_file(const Path& file) {
  if (!std::filesystem::is_regular_file(file)) return false;
  const std::string signature = encoder().signature();
  std::string start(signature.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == signature;
}

void write_model(const Model& model, const Path& file, int64_t inline_bytes) {
  const bool is_external = has_external_data(model, inline_bytes);
  const ExternalData layout = lay_out_data(model, file, is_external);
  const Encoding encoding = encoder().encode(model, layout);
  Appender main(file);
  const auto data = is_external ? std::make_unique<Appender>(external_data_path(file)) : nullptr;
  main.add(encoding.head);
  for (size_t i = 0; i < model.initializers.size(); ++i) {
    const std::string bytes = model.initializers[i].read();
    ensure(std::ssize(bytes) == model.initializers[i].bytes(),
           "a tensor has the size of its shape");
    main.add(encoding.tensors[i]);
    if (const std::optional<int64_t> offset = layout.offsets[i]) {
      data->pad_to(*offset);
      data->add(bytes);
    } else {
      main.add(bytes);
    }
  }
  main.add(encoding.tail);
  main.flush();

  std::vector<PendingFile*> files{&main.file};
  if (data) {
    data->flush();
    files.insert(files.begin(), &data->file);
  }
  // The earlier model goes first, so that it is never seen beside the new data.
  const bool replaces_data =
      std::filesystem::exists(external_data_path(file)) && (is_external || is_own_file(file));
  PendingFile::publish_together(
      files, replaces_data ? std::vector{file, external_data_path(file)} : std::vector<Path>());
}

}  // namespace convoy::onnx
