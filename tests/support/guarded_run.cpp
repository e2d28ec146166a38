#include "support/guarded_run.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr std::byte poison{0xff};

}  // namespace

GuardedRun::GuardedRun(const Program& program, std::unique_ptr<Engine> engine,
                       int64_t most_conv_elements)
    : program_(program), engine_(std::move(engine)) {
  for (const Value& value : program.values()) addresses_.push_back(add_buffer(value.type.bytes()));
  DeviceModel device = engine_->model();
  device.most_conv_elements = most_conv_elements;
  std::vector<Command> commands;
  for (const Node& node : program.nodes()) {
    std::byte* workspace = add_buffer(cost_of(program, node, device).workspace_bytes);
    Lowering lowering(program, node, device, addresses_, workspace);
    node.op->lower(lowering);
    commands.insert(commands.end(), lowering.commands().begin(), lowering.commands().end());
  }
  sequence_ = &engine_->prepare(commands);
}

std::byte* GuardedRun::add_buffer(int64_t bytes) {
  const std::vector<std::byte> fill(bytes + 2 * arena_alignment, poison);
  std::byte* start = engine_->reserve(std::ssize(fill));
  engine_->upload(0, start, fill.data(), std::ssize(fill));
  engine_->wait();
  guards_.insert(guards_.end(), {start, start + arena_alignment + bytes});
  return start + arena_alignment;
}

void GuardedRun::set_bytes(ValueId value, const void* data, int64_t bytes) {
  ensure(bytes == program_.type(value).bytes(), "the elements fill the value");
  engine_->upload(0, addresses_[value], data, bytes);
  engine_->wait();
}

std::vector<float> GuardedRun::get(ValueId value) {
  std::vector<float> elements(program_.type(value).elements());
  engine_->download(0, elements.data(), addresses_[value], program_.type(value).bytes());
  return elements;
}

void GuardedRun::run() {
  engine_->enqueue(0, *sequence_);
  engine_->wait();
}

bool GuardedRun::guards_intact() {
  return std::ranges::all_of(guards_, [&](const std::byte* guard) {
    std::vector<std::byte> bytes(arena_alignment);
    engine_->download(0, bytes.data(), guard, arena_alignment);
    return std::ranges::count(bytes, poison) == arena_alignment;
  });
}

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  ensure(actual.size() == expected.size(), "both have the same size");
  double worst = 0;
  double scale = 1e-30;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(actual[i])) return INFINITY;
    worst = std::max<double>(worst, std::abs(actual[i] - expected[i]));
    scale = std::max<double>(scale, std::abs(expected[i]));
  }
  return worst / scale;
}

}  // namespace convoy
