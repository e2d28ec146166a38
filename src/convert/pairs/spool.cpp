#include "spool.h"

#include <cstring>

#include "convoy/base/progress.h"
#include "convoy/base/retry.h"
#include "convoy/io/image/codec.h"

namespace convoy {

class Spool::CopyStream final : public Stream {
 public:
  CopyStream(Spool& spool, Range bytes) : spool_(spool), unread_(bytes) {}

  size_t read_some(std::span<char> buffer) override {
    const int64_t count = std::min(std::ssize(buffer), unread_.size());
    const std::lock_guard lock(spool_.reading_);
    if (!spool_.file_.seekg(unread_.begin).read(buffer.data(), count)) {
      throw Error("cannot read the temporary copy of the archive: {}", std::strerror(errno));
    }
    unread_.begin += count;
    return count;
  }

 private:
  Spool& spool_;
  Range unread_;
};

Spool::Spool(const Catalogue& catalogue, const Path& output) {
  std::map<Member, const PairedFile*> members;
  const auto note = [&](const PairedFile& file) {
    if (file.files->is_archive()) members.emplace(member_of(file), &file);
  };
  for (const CaseSource& source : catalogue.pairs->cases) {
    std::ranges::for_each(source.images, note);
    if (source.mask) note(*source.mask);
  }
  if (members.empty()) return;
  file_.open(PendingFile(output).temporary(), std::ios::in | std::ios::out | std::ios::binary);
  ProgressBar progress("unpacking", std::ssize(members));
  for (const auto& [member, file] : members) {
    copy(*file, output);
    progress.update(std::ssize(copies_));
  }
}

Spool::Member Spool::member_of(const PairedFile& file) {
  return {file.files, file.files->entries()[file.index].position};
}

void Spool::copy(const PairedFile& file, const Path& output) {
  Copy& made = copies_[member_of(file)];
  try {
    const std::string content = read_image_file(*file.files->open(file.index));
    if (!file_.write(content.data(), std::ssize(content)).flush()) {
      throw WriteError("cannot write a temporary copy of the archive beside {}: {}", output,
                       std::strerror(errno));
    }
    made.bytes = {bytes_, bytes_ + std::ssize(content)};
    bytes_ = made.bytes.end;
  } catch (const InputError& error) {
    made.damage = error.what();
  }
}

std::unique_ptr<Stream> Spool::open(const PairedFile& file) {
  if (!file.files->is_archive()) return file.files->open(file.index);
  const Copy& made = copies_.at(member_of(file));
  if (!made.damage.empty()) throw InputError(made.damage);
  return std::make_unique<CopyStream>(*this, made.bytes);
}

}  // namespace convoy
