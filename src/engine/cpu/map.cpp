#include <algorithm>

#include "convoy/base/error.h"
#include "reduce_kernel.h"
#include "stage.h"

namespace convoy::cpu {
namespace {

constexpr int64_t elements_per_piece = 32768;
constexpr int64_t columns_per_block = 64;  // keeps pieces on whole vectors and cache lines

int64_t wanted_pieces(const Command& command) {
  return std::clamp<int64_t>(static_cast<int64_t>(flops(command)) / elements_per_piece, 1, 256);
}

}  // namespace

const CompiledKernel& find_kernel(const CompiledKernel* table, std::string_view name) {
  for (; table->name != nullptr; ++table) {
    if (name == table->name) return *table;
  }
  throw Error("internal error, please report it: the kernel '{}' was not compiled into this convoy",
              name);
}

void add_stages(const MapCommand& command, const CompiledKernel& kernel, Stages& stages) {
  if (command.rows == 0 || command.columns == 0) return;
  const int64_t wanted = wanted_pieces(command);
  const int64_t row_step = ceil_div(command.rows, wanted);
  const int64_t row_parts = ceil_div(command.rows, row_step);
  const int64_t column_step =
      round_up(ceil_div(command.columns, wanted / row_parts), columns_per_block);
  const int64_t column_parts = ceil_div(command.columns, column_step);

  const auto run = kernel.run;
  stages.push_back({row_parts * column_parts, [=](int64_t piece, int /*thread*/) {
                      const int64_t row = piece / column_parts * row_step;
                      const int64_t column = piece % column_parts * column_step;
                      run(command.functor.data(),
                          {row, std::min(row + row_step, command.rows), column,
                           std::min(column + column_step, command.columns)});
                    }});
}

void add_stages(const ReduceCommand& command, const CompiledKernel& kernel, Stages& stages) {
  const kernels::ReduceTree& tree = command.pass.tree;
  const int64_t blocks =
      kernels::count_blocks(tree, command.direction, reduce_block_cells / tree.lanes);
  const int64_t step = ceil_div(blocks, wanted_pieces(command));
  const auto reduce = kernel.reduce;
  stages.push_back({ceil_div(blocks, step), [=](int64_t piece, int /*thread*/) {
                      reduce(command.functor.data(), command.pass, piece * step,
                             std::min((piece + 1) * step, blocks));
                    }});
}

}  // namespace convoy::cpu
