// tar, compressed or not, and zip, read where they lie.
#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <cstring>
#include <map>

#include "convoy/base/error.h"
#include "convoy/base/files.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "plugins.h"

namespace convoy {
namespace {

/// libarchive gives names in the locale's encoding, and in "C" it drops those that are not ASCII.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    earlier_ = uselocale(utf8);
  }
  ~Utf8Locale() { uselocale(earlier_); }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;

 private:
  locale_t earlier_;
};

/// One pass through an archive. As a Stream it gives the current member.
class ArchivePass final : public Stream {
 public:
  explicit ArchivePass(const Path& path) : path_(path) {
    const Utf8Locale locale;
    // Not all filters, since others would start programs such as lrzip on the file.
    archive_read_support_filter_bzip2(get());
    archive_read_support_filter_gzip(get());
    archive_read_support_filter_xz(get());
    archive_read_support_filter_zstd(get());
    archive_read_support_format_tar(get());
    archive_read_support_format_zip_seekable(get());
    // libarchive's own gzip reader does not verify the checksum.
    if (is_gzip(open_stream(path)->read_up_to(3))) {
      plain_ = inflated(open_stream(path));
      check(archive_read_open(get(), this, nullptr, on_read, nullptr));
    } else {
      check(archive_read_open_filename(get(), path.c_str(), buffer_.size()));
    }
  }

  int64_t position() const { return position_; }

  /// Null after the last.
  archive_entry* next() {
    const Utf8Locale locale;
    archive_entry* entry = nullptr;
    errno = 0;
    const int status = archive_read_next_header(get(), &entry);
    ++position_;
    if (status != ARCHIVE_EOF) {
      // libarchive calls a zip member's header truncated where reading it has failed.
      if (status < ARCHIVE_WARN) throw_if_outage(path_, errno);
      check(status);
      unread_bytes_ = member_bytes_ = std::max<int64_t>(archive_entry_size(entry), 0);
      return entry;
    }
    while (plain_ && plain_->read_some(buffer_) > 0) {
    }
    return nullptr;
  }

  size_t read_some(std::span<char> buffer) override {
    const la_ssize_t count = archive_read_data(get(), buffer.data(), buffer.size());
    if (count < 0) check(ARCHIVE_FATAL);
    // The limits go by the declared size, which libarchive compares only at a zip member's end.
    unread_bytes_ -= count;
    if (unread_bytes_ < 0) throw InputError("it is longer than the archive says");
    return count;
  }

  int64_t declared_bytes() const override { return member_bytes_; }

  /// As FileSet::stored_at(), for a member of which nothing has been read yet.
  std::optional<Range> stored_at() const {
    const char* format = archive_format_name(get());
    if (plain_ || format == nullptr || !contains(format, "(uncompressed)")) return {};
    const int64_t start = archive_filter_bytes(get(), 0);
    return Range{start, checked_add(start, member_bytes_)};
  }

 private:
  archive* get() const { return archive_.get(); }

  void check(int status) const {
    if (status >= ARCHIVE_WARN) return;
    if (failure_) std::rethrow_exception(failure_);
    throw_if_outage(path_, archive_errno(get()));
    const char* cause = archive_error_string(get());
    throw InputError(cause != nullptr ? cause : "it is truncated");
  }

  static la_ssize_t on_read(archive* /*reader*/, void* handle, const void** block) {
    auto& pass = *static_cast<ArchivePass*>(handle);
    try {
      *block = pass.buffer_.data();
      return static_cast<la_ssize_t>(pass.plain_->read_some(pass.buffer_));
    } catch (const std::exception&) {
      pass.failure_ = std::current_exception();
      return -1;
    }
  }

  Path path_;
  std::vector<char> buffer_ = std::vector<char>(1 << 17);
  std::unique_ptr<Stream> plain_;
  std::exception_ptr failure_;  // An exception must not pass through libarchive.
  int64_t position_ = -1;
  int64_t member_bytes_ = 0;
  int64_t unread_bytes_ = 0;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

class MemberStream final : public Stream {
 public:
  explicit MemberStream(std::shared_ptr<ArchivePass> pass) : pass_(std::move(pass)) {}
  size_t read_some(std::span<char> buffer) override { return pass_->read_some(buffer); }
  int64_t declared_bytes() const override { return pass_->declared_bytes(); }

 private:
  std::shared_ptr<ArchivePass> pass_;
};

/// An archive that is sound, but past a limit. The message has the cause and the fix.
class ExcessiveArchive : public InputError {
 public:
  using InputError::InputError;
};

/// Adds up what the members would take unpacked, before any time goes into unpacking them.
class Unpacking {
 public:
  explicit Unpacking(const Path& path)
      : most_bytes_(std::max(input_limit::unchecked_archive_bytes,
                             input_limit::expansion * open_stream(path)->declared_bytes())),
        left_bytes_(most_bytes_) {}

  void add_member(int64_t bytes) {
    constexpr int64_t header_bytes = 512;
    left_bytes_ -= header_bytes;
    if (bytes > left_bytes_) {
      throw ExcessiveArchive(
          "it unpacks to more than {}, over the limit of {} times its size; if that is "
          "right, unpack it and give the folder",
          format_bytes(most_bytes_), input_limit::expansion);
    }
    left_bytes_ -= bytes;
  }

 private:
  int64_t most_bytes_;
  int64_t left_bytes_;
};

/// From the archive's top, which neither ".." nor a leading "/" leaves. Empty for a hidden one.
std::string plain_path(const char* name) {
  if (name == nullptr) throw InputError("a member's name is in an unknown encoding");
  if (std::strlen(name) > input_limit::member_name_bytes) {
    throw ExcessiveArchive(
        "a member's name is over the limit of {} bytes; pack it with shorter ones",
        input_limit::member_name_bytes);
  }
  std::vector<std::string> parts;
  for (std::string& part : split(name, '/')) {
    if (part == ".." && !parts.empty()) parts.pop_back();
    if (part.empty() || part == "." || part == "..") continue;
    parts.push_back(std::move(part));
  }
  if (std::ranges::any_of(parts, is_hidden_name)) return "";
  if (std::ssize(parts) - 1 <= input_limit::folder_depth) return join(parts, "/");
  throw ExcessiveArchive("its folders nest more than {} deep; pack only the images' folder",
                         input_limit::folder_depth);
}

class ArchiveFiles final : public FileSet {
 public:
  explicit ArchiveFiles(Path path) : path_(std::move(path)) {
    try {
      ArchivePass pass(path_);
      Unpacking unpacking(path_);
      while (archive_entry* entry = pass.next()) {
        unpacking.add_member(pass.declared_bytes());
        note(entry, pass);
      }
    } catch (const ExcessiveArchive& error) {
      throw InputError("cannot read {}: {}", path_, error.what());
    } catch (const InputError& error) {
      throw InputError("cannot read {}: {}; download or copy it again", path_, error.what());
    }
    follow_links();
    for (auto& [name, file] : files_) entries_.push_back({name, file.position, file.is_image});
    files_.clear();
    std::ranges::stable_sort(entries_, {}, &FileEntry::position);
  }

  bool is_archive() const override { return true; }
  std::string name_of(size_t index) const override {
    return fmt::format("{} in {}", entries_[index].path, path_);
  }

  std::optional<Range> stored_at(size_t index) const override {
    const auto found = stored_.find(entries_[index].position);
    if (found == stored_.end()) return {};
    return found->second;
  }

  std::unique_ptr<Stream> open(size_t index) override {
    const int64_t wanted = entries_[index].position;
    if (wanted < 0) throw InputError("it is a link to a file that the archive lacks");
    if (!pass_ || pass_->position() >= wanted) pass_ = std::make_shared<ArchivePass>(path_);
    while (pass_->position() < wanted) {
      if (pass_->next() == nullptr) throw InputError("the archive has changed");
    }
    return std::make_unique<MemberStream>(pass_);
  }

 private:
  struct Member {
    int64_t position = -1;
    bool is_image = false;
  };

  /// Of two members with one name, the later counts, as when unpacking.
  void note(archive_entry* entry, ArchivePass& pass) {
    const Utf8Locale locale;
    const std::string name = plain_path(archive_entry_pathname(entry));
    if (name.empty() || archive_entry_filetype(entry) == AE_IFDIR) return;
    Member& file = files_[name] = {.is_image = image_extension_length(name) > 0};
    if (const char* target = archive_entry_hardlink(entry)) {
      links_[name] = plain_path(target);
    } else if (const char* relative = archive_entry_symlink(entry)) {
      links_[name] = plain_path((Path(name).parent_path() / relative).c_str());
    } else {
      links_.erase(name);
      file.position = pass.position();
      if (const std::optional<Range> bytes = pass.stored_at()) stored_[file.position] = *bytes;
      file.is_image = file.is_image || has_image_signature(pass.read_up_to(signature_bytes));
    }
  }

  void follow_links() {
    constexpr int most_hops = 8;
    for (const auto& [name, first] : links_) {
      std::string target = first;
      for (int hop = 0; hop < most_hops && links_.contains(target); ++hop)
        target = links_.at(target);
      const auto found = files_.find(target);
      if (found == files_.end()) continue;
      Member& link = files_.at(name);
      link = {found->second.position, link.is_image || found->second.is_image};
    }
  }

  Path path_;
  std::map<std::string, Member> files_;
  std::map<std::string, std::string> links_;
  std::map<int64_t, Range> stored_;  // By position.
  std::shared_ptr<ArchivePass> pass_;
};

}  // namespace
}  // namespace convoy

extern "C" convoy::ArchiveOpener convoy_archive_plugin() {
  return [](const convoy::Path& path) -> std::unique_ptr<convoy::FileSet> {
    return std::make_unique<convoy::ArchiveFiles>(path);
  };
}
