#include "convoy/base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "convoy/base/error.h"

namespace convoy {
namespace {

class Descriptor {
 public:
  Descriptor(const Path& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

[[noreturn]] void fail_to_write(const Path& path) {
  throw Error(cat("cannot write ", path, ": ", std::strerror(errno),
                  "; check the folder's permissions, free space and quota"));
}

void write_all(const Path& path, int flags, std::string_view content, const Path& shown_as) {
  const Descriptor file(path, O_WRONLY | O_CREAT | flags);
  if (!file.is_open()) fail_to_write(shown_as);
  while (!content.empty()) {
    const ssize_t written = write(file.number(), content.data(), content.size());
    if (written < 0 && errno != EINTR) fail_to_write(shown_as);
    if (written > 0) content.remove_prefix(written);
  }
}

Path folder_of(const Path& file) {
  return file.has_parent_path() ? file.parent_path() : Path(".");
}

}  // namespace

std::string read_file(const Path& path) {
  const Descriptor file(path, O_RDONLY);
  std::string content;
  std::array<char, 65536> block;
  while (file.is_open()) {
    const ssize_t count = read(file.number(), block.data(), block.size());
    if (count == 0) return content;
    if (count < 0 && errno != EINTR) break;
    if (count > 0) content.append(block.data(), count);
  }
  throw InputError(cat("cannot read ", path, ": ", std::strerror(errno)));
}

std::string read_if_present(const Path& path) {
  try {
    return read_file(path);
  } catch (const InputError&) {
    return "";
  }
}

std::vector<Path> entries_of(const Path& folder) {
  std::error_code error;
  std::vector<Path> entries(std::filesystem::directory_iterator(folder, error), {});
  std::sort(entries.begin(), entries.end());
  return entries;
}

void make_folder(const Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error(cat("cannot create the folder ", folder, ": ", error.message()));
}

PendingFile::PendingFile(Path destination)
    : destination_(std::move(destination)),
      temporary_(folder_of(destination_) /
                 cat('.', destination_.filename(), '.', getpid(), ".tmp")) {
  make_folder(folder_of(destination_));
  write_all(temporary_, O_TRUNC, "", destination_);
}

PendingFile::~PendingFile() {
  unlink(temporary_.c_str());
}

void PendingFile::publish() {
  const Descriptor file(temporary_, O_WRONLY);
  if (!file.is_open() || fsync(file.number()) != 0) fail_to_write(destination_);
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) fail_to_write(destination_);
  // Makes the rename durable. Some network file systems refuse this and need no such step.
  const Descriptor folder(folder_of(destination_), O_RDONLY | O_DIRECTORY);
  if (folder.is_open()) fsync(folder.number());
}

void write_file(const Path& path, std::string_view content) {
  PendingFile file(path);
  write_all(file.temporary(), O_TRUNC, content, path);
  file.publish();
}

bool create_exclusively(const Path& path) {
  const Descriptor file(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file.is_open() && errno != EEXIST) fail_to_write(path);
  return file.is_open();
}

void remove_pending_files(const Path& folder) {
  for (const Path& entry : entries_of(folder)) {
    const std::string name = entry.filename();
    const bool has_process_id = leading_integer(entry.stem().extension().string().erase(0, 1)) > 0;
    if (name.starts_with('.') && name.ends_with(".tmp") && has_process_id) unlink(entry.c_str());
  }
}

Tree read_json_file(const Path& path) {
  std::error_code absent;
  return std::filesystem::exists(path, absent) ? parse_json(read_file(path), path) : Tree::table();
}

void write_json_file(const Path& path, const Tree& content) {
  write_file(path, to_json(content, true) + '\n');
}

void append_file(const Path& path, std::string_view content) {
  write_all(path, O_APPEND, content, path);
}

}  // namespace convoy
