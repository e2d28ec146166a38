#include "members.h"

#include <cerrno>
#include <fstream>
#include <map>
#include <mutex>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/io/image/file_set.h"

namespace convoy::pt2 {
namespace {

template <class Member>
const Member& member_named(const std::map<std::string, Member>& members, const std::string& name) {
  const auto found = members.find(name);
  if (found == members.end()) throw InputError("it lacks {}; save the module again", name);
  return found->second;
}

class ZipMembers final : public Members {
 public:
  explicit ZipMembers(const Path& file)
      : path_(file), file_(file, std::ios::binary), zip_(convoy::open_archive(file)) {
    for (size_t index = 0; index < zip_->entries().size(); ++index) {
      const std::string& path = zip_->entries()[index].path;
      const std::string name = path.substr(path.find('/') + 1);
      const std::optional<Range> stored = zip_->stored_at(index);
      const int64_t bytes = stored ? stored->size() : zip_->open(index)->declared_bytes();
      if (members_.emplace(name, Member{index, bytes, stored}).second) names_.push_back(name);
    }
  }

  const std::vector<std::string>& names() const override { return names_; }
  bool has(const std::string& name) const override { return members_.contains(name); }
  int64_t size(const std::string& name) const override {
    return member_named(members_, name).bytes;
  }

  bool is_seekable(const std::string& name) const override {
    return member_named(members_, name).stored.has_value();
  }

  void stream(const std::string& name, const Consumer& consume) const override {
    const Member& member = member_named(members_, name);
    const std::lock_guard lock(mutex_);
    std::vector<char> buffer(std::min<int64_t>(member.bytes + 1, 1 << 17));
    int64_t total = 0;
    try {
      const std::unique_ptr<Stream> content = zip_->open(member.index);
      while (const size_t count = content->read_some(buffer)) {
        consume({buffer.data(), count});
        total += static_cast<int64_t>(count);
      }
      if (total != member.bytes) throw InputError("it is truncated");
    } catch (const InputError& error) {
      throw InputError("{} is damaged ({}); copy the file again", name, trim(error.what()));
    }
  }

  std::string read(const std::string& name, Range bytes) const override {
    const Member& member = member_named(members_, name);
    if (!member.stored) return whole(name, member.bytes).substr(bytes.begin, bytes.size());
    std::string content(bytes.size(), '\0');
    const std::lock_guard lock(mutex_);
    errno = 0;
    file_.clear();
    if (file_.seekg(member.stored->begin + bytes.begin).read(content.data(), bytes.size())) {
      return content;
    }
    throw_if_outage(path_, errno);
    throw InputError("{} is truncated; copy the file again", name);
  }

 private:
  struct Member {
    size_t index = 0;
    int64_t bytes = 0;
    std::optional<Range> stored;
  };

  Path path_;
  mutable std::mutex mutex_;
  mutable std::ifstream file_;
  std::unique_ptr<FileSet> zip_;
  std::vector<std::string> names_;
  std::map<std::string, Member> members_;
};

// The compact form is gzipped. Inside, a line of JSON gives the format and each member's size by
// its name, and the members follow in that order.
constexpr int64_t compact_format = 1;

class PackedMembers final : public Members {
 public:
  explicit PackedMembers(std::string content) : content_(std::move(content)) {
    std::string_view rest = content_;
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const Tree head = parse_json(line, "its index", input_limit::json_values);
    if (const int64_t format = head.at("format").integer(); format > compact_format) {
      throw NewerFormatError("it", "graph", format, compact_format);
    }
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const Tree& sizes = head.at("members");
    names_ = sizes.keys();
    for (size_t i = 0; i < names_.size(); ++i) {
      const int64_t bytes = sizes.items()[i].integer();
      if (bytes < 0 || bytes > std::ssize(rest)) throw InputError("it is truncated");
      members_[names_[i]] = rest.substr(0, bytes);
      rest.remove_prefix(bytes);
    }
  }

  const std::vector<std::string>& names() const override { return names_; }
  bool has(const std::string& name) const override { return members_.contains(name); }
  int64_t size(const std::string& name) const override {
    return std::ssize(member_named(members_, name));
  }
  bool is_seekable(const std::string& /*name*/) const override { return true; }
  void stream(const std::string& name, const Consumer& consume) const override {
    consume(member_named(members_, name));
  }
  std::string read(const std::string& name, Range bytes) const override {
    return std::string(member_named(members_, name).substr(bytes.begin, bytes.size()));
  }

 private:
  std::string content_;
  std::vector<std::string> names_;
  std::map<std::string, std::string_view> members_;
};

}  // namespace

std::string Members::whole(const std::string& name, int64_t most_bytes) const {
  if (size(name) > most_bytes) {
    throw InputError("{} has {}, over the limit of {}", name, format_bytes(size(name)),
                     format_bytes(most_bytes));
  }
  std::string content;
  stream(name, [&](std::string_view piece) { content += piece; });
  return content;
}

std::unique_ptr<Members> open_zip(const Path& file) {
  return std::make_unique<ZipMembers>(file);
}

std::string pack(const Members& members, const std::vector<std::string>& names,
                 const std::map<std::string, std::string>& replaced) {
  const auto size_of = [&](const std::string& name) -> int64_t {
    return replaced.contains(name) ? std::ssize(replaced.at(name)) : members.size(name);
  };
  Tree sizes = Tree::table();
  for (const std::string& name : names) sizes.add(name, size_of(name));
  std::string content = to_json(Tree::table({{"format", compact_format}, {"members", sizes}}));
  content += '\n';
  for (const std::string& name : names) {
    if (size_of(name) > input_limit::pt2_compact_bytes - std::ssize(content)) {
      throw InputError("its buffers and constants are over the limit of {}; make them parameters",
                       format_bytes(input_limit::pt2_compact_bytes));
    }
    if (replaced.contains(name)) {
      content += replaced.at(name);
    } else {
      members.stream(name, [&](std::string_view piece) { content += piece; });
    }
  }
  return gzipped(content);
}

std::unique_ptr<Members> unpack(std::string_view bytes) {
  auto content = inflated(stream_of(bytes))->read_whole(input_limit::pt2_compact_bytes);
  if (!content) {
    throw InputError("it unpacks to more than the limit of {}",
                     format_bytes(input_limit::pt2_compact_bytes));
  }
  return std::make_unique<PackedMembers>(std::move(*content));
}

}  // namespace convoy::pt2
