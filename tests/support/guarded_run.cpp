#include "support/guarded_run.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr std::byte poison{0xff};

}  // namespace

GuardedRun::GuardedRun(const Program& program, std::unique_ptr<Engine> engine)
    : program_(program), engine_(std::move(engine)), guards_{{0, arena_alignment}} {
  std::vector<int64_t> values;
  std::vector<int64_t> workspaces;
  for (const Value& value : program.values()) values.push_back(add_buffer(value.type.bytes()));
  for (const Node& node : program.nodes()) {
    workspaces.push_back(add_buffer(cost_of(program, node, engine_->model()).workspace_bytes));
  }
  const std::vector<std::byte> fill(guards_.back().end, poison);
  arena_ = engine_->reserve(std::ssize(fill));
  engine_->upload(0, arena_, fill.data(), std::ssize(fill));
  engine_->wait();

  for (const int64_t offset : values) addresses_.push_back(arena_ + offset);
  std::vector<Command> commands;
  for (size_t i = 0; i < workspaces.size(); ++i) {
    const Node& node = program.nodes()[i];
    Lowering lowering(program, node, engine_->model(), addresses_, arena_ + workspaces[i]);
    node.op->lower(lowering);
    commands.insert(commands.end(), lowering.commands().begin(), lowering.commands().end());
  }
  sequence_ = &engine_->prepare(commands);
}

int64_t GuardedRun::add_buffer(int64_t bytes) {
  const int64_t offset = guards_.back().end;
  guards_.push_back({offset + bytes, round_up(offset + bytes, arena_alignment) + arena_alignment});
  return offset;
}

void GuardedRun::set_bytes(ValueId value, const void* data, int64_t bytes) {
  ensure(bytes == program_.type(value).bytes(), "the elements fill the value");
  engine_->upload(0, addresses_[value], data, bytes);
  engine_->wait();
}

std::vector<float> GuardedRun::get(ValueId value) {
  std::vector<float> elements(program_.type(value).elements());
  engine_->download(0, elements.data(), addresses_[value], program_.type(value).bytes());
  engine_->wait();
  return elements;
}

void GuardedRun::run() {
  engine_->enqueue(0, *sequence_);
  engine_->wait();
}

bool GuardedRun::guards_intact() {
  return std::ranges::all_of(guards_, [&](Range guard) {
    std::vector<std::byte> bytes(guard.size());
    engine_->download(0, bytes.data(), arena_ + guard.begin, guard.size());
    engine_->wait();
    return std::ranges::count(bytes, poison) == guard.size();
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
