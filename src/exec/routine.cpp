#include "routine.h"

namespace convoy {

void Routine::add(std::span<const Command> commands, bool on_host) {
  if (commands.empty()) return;
  steps_.push_back({on_host ? Step::Kind::host : Step::Kind::device,
                    &rank_->memory(on_host).engine.prepare(commands)});
}

void Routine::add(const Sequence& on_device) {
  steps_.push_back({Step::Kind::device, &on_device});
}

void Routine::add_upload(std::byte* device, std::byte* host, int64_t bytes) {
  steps_.push_back({Step::Kind::upload, nullptr, device, host, bytes});
}

void Routine::add_download(std::byte* host, std::byte* device, int64_t bytes) {
  steps_.push_back({Step::Kind::download, nullptr, host, device, bytes});
}

void Routine::add_copy(std::byte* to, std::byte* from, int64_t bytes) {
  if (bytes > 0) steps_.push_back({Step::Kind::copy, nullptr, to, from, bytes});
}

void Routine::rehearse(int stream) const {
  for (const Step& step : steps_) {
    if (step.kind == Step::Kind::device) rank_->engine.rehearse(stream, *step.sequence);
  }
}

void Routine::run(int stream) const {
  Engine& engine = rank_->engine;
  for (const Step& step : steps_) {
    switch (step.kind) {
      case Step::Kind::device:
        engine.enqueue(stream, *step.sequence);
        break;
      case Step::Kind::host:
        engine.wait();  // An upload may still be reading what this overwrites.
        rank_->host->engine.enqueue(0, *step.sequence);
        rank_->host->engine.wait();
        break;
      case Step::Kind::upload:
        engine.upload(stream, step.to, step.from, step.bytes);
        break;
      case Step::Kind::download:
        engine.download(stream, step.to, step.from, step.bytes);
        break;
      case Step::Kind::copy:
        engine.copy(stream, step.to, step.from, step.bytes);
        break;
    }
  }
}

}  // namespace convoy
