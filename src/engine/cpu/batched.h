// Batches of matrix products, as the pieces of one stage.
#pragma once

#include "blocks.h"
#include "stage.h"

namespace convoy::cpu {

/// One product of a batch.
inline GemmCommand product_of(GemmCommand batch, int64_t index) {
  batch.a = advanced(batch.a, index * batch.a_strides.batch, batch.factor_type);
  batch.b = advanced(batch.b, index * batch.b_strides.batch, batch.factor_type);
  batch.c = advanced(batch.c, index * batch.c_strides.batch, batch.result_type);
  batch.batch = 1;
  return batch;
}

/// Calls run(block, thread) for `per_product` blocks of each product, numbered through the batch. A
/// piece is one block, or as many small products as are worth handing to another thread.
template <class Run>
Stage stage_of_blocks(const GemmCommand& command, int64_t per_product, Run run) {
  constexpr double least_piece_flops = 5e5;
  const int64_t blocks = command.batch * per_product;
  const double worthwhile = least_piece_flops / flops(command) * static_cast<double>(blocks);
  const int64_t step = per_product > 1 ? 1 : std::max<int64_t>(static_cast<int64_t>(worthwhile), 1);
  return {ceil_div(blocks, step), [=](int64_t piece, int thread) {
            const Range some = block_of(piece, step, blocks);
            for (int64_t block = some.begin; block < some.end; ++block) run(block, thread);
          }};
}

}  // namespace convoy::cpu
