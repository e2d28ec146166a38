// The seam between convoy and a processor.
#pragma once

#include <memory>
#include <span>

#include "convoy/device/device_model.h"

namespace convoy {

/// Commands that an engine has made ready to run, in order.
class Sequence {
 public:
  virtual ~Sequence() = default;
};

/// Work on one stream runs in order, and different streams run side by side. One host thread makes
/// all the calls. reserve() and prepare() belong to start-up; nothing else allocates.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual const DeviceModel& model() const = 0;

  /// How many streams of compute it takes to keep the device busy.
  virtual int stream_count() const = 0;

  /// Allocates the arena, zeroed, once. It lives as long as the engine.
  virtual std::byte* reserve(int64_t bytes) = 0;

  /// The result lives as long as the engine. No work may be pending.
  virtual const Sequence& prepare(std::span<const Command> commands) = 0;

  virtual void enqueue(int stream, const Sequence& sequence) = 0;

  /// The host's side of a copy must stay in place until wait() returns.
  virtual void upload(int stream, std::byte* to, const void* from, int64_t bytes) = 0;
  virtual void download(int stream, void* to, const std::byte* from, int64_t bytes) = 0;

  /// Makes all later work, on any stream, follow all earlier work.
  virtual void join_streams() = 0;

  /// Returns when all work is done, and throws what went wrong in it.
  virtual void wait() = 0;
};

}  // namespace convoy
