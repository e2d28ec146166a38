#include "convoy/exec/inference.h"

#include "bound_program.h"
#include "feeder.h"

namespace convoy {
namespace {

int64_t samples_of(const Program& program, const Graph& graph) {
  for (const EvalEnd& end : graph.eval_ends) {
    if (&end.program == &program) return end.samples;
  }
  return graph.micro_batch;
}

}  // namespace

void InferenceSlot::read(Dataset& dataset, Range range, int64_t first) {
  ensure(first + range.size() <= rows.rows(), "the rows fit their micro-batch");
  const Fields offered = dataset.info().fields();
  for (const Field& field : rows.fields()) require_field(offered, field);
  dataset.read(range, rows, first);
  rows.pad(first + range.size());
}

struct Inference::PreparedLane {
  Routine program;
  std::vector<const std::byte*> outputs;
};

Inference::Inference(const Rank& rank, const Program& program, const ProgramPlan& plan,
                     int64_t lanes, const Fields& fields)
    : rank_(rank), program_(program), feeder_(std::make_unique<Feeder>(rank, program, plan)) {
  for (int64_t i = 0; i < lanes; ++i) {
    const BoundProgram bound(rank, program, plan, i);
    PreparedLane& lane = lanes_.emplace_back(PreparedLane{bound.prepare_all()});
    lane.program.rehearse(static_cast<int>(i));
    InferenceSlot& slot = slots_.emplace_back(InferenceSlot{RowBuffer(
        fields.empty() ? Feeder::fields_of(program) : fields, samples_of(program, rank.graph))});
    for (const Output& output : program.outputs()) {
      lane.outputs.push_back(bound.address_of(output.value));
      slot.outputs[output.name].resize(program.type(output.value).bytes());
    }
  }
}

Inference::~Inference() = default;

void Inference::run(size_t count) {
  for (int lane = 0; lane < static_cast<int>(count); ++lane) {
    const InferenceSlot& slot = slots_.at(lane);
    if (rank_.engine.model().runs_ahead) rank_.engine.order(exchange_stream, lane);
    feeder_->feed(lane, {&slot.rows}, slot.info);
    lanes_[lane].program.run(lane);
  }
  for (int lane = 0; lane < static_cast<int>(count); ++lane) {
    for (size_t i = 0; i < program_.outputs().size(); ++i) {
      std::vector<std::byte>& bytes = slots_[lane].outputs.at(program_.outputs()[i].name);
      rank_.engine.download(lane, bytes.data(), lanes_[lane].outputs[i], std::ssize(bytes));
    }
  }
  rank_.engine.wait();
}

int64_t Inference::slot_bytes(const Program& program, int64_t micro_batch) {
  int64_t bytes = 0;
  for (const Field& field : Feeder::fields_of(program)) {
    bytes = checked_add(bytes, checked_mul(micro_batch, field.bytes()));
  }
  for (const Output& output : program.outputs()) {
    bytes = checked_add(bytes, program.type(output.value).bytes());
  }
  return bytes;
}

}  // namespace convoy
