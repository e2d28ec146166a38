// Batches of products with gaps between their rows. The numbers are small and whole, so that every
// sum is exact in any order and any storage type.
#include "convoy/base/hash.h"
#include "convoy/graph/lowering.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/ops.h"
#include "support/catch.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

/// (a, b, c) -> c after the command, all as flat fp32 tensors.
class GivenGemm : public Op {
 public:
  explicit GivenGemm(const GemmCommand& command) : command_(command) {}
  std::string name() const override { return "given_gemm"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[2]}; }

  void lower(Lowering& at) const override {
    const TensorType& c = at.output_type();
    GemmCommand gemm = command_;
    gemm.a = at.input<void>(0);
    gemm.b = at.input<void>(1);
    gemm.c = at.output<void>();
    at.map(kernels::CopyBytes{at.input<uint8_t>(2), at.output<uint8_t>()}, 1, c.bytes());
    at.emit(gemm);
  }

 private:
  GemmCommand command_;
};

std::vector<float> whole_numbers(int64_t count, uint64_t key) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(hash64(key, i) % 3) - 1;
  return values;
}

void multiply_plainly(const GemmCommand& g, const float* a, const float* b, float* c) {
  const auto [a_down, a_along] = g.transpose_a ? Range{1, g.a_row()} : Range{g.a_row(), 1};
  const auto [b_down, b_along] = g.transpose_b ? Range{1, g.b_row()} : Range{g.b_row(), 1};
  for (int64_t i = 0; i < g.m * g.n; ++i) {
    float& sum = c[i / g.n * g.c_row() + i % g.n];
    if (!g.adds) sum = 0;
    const float* row = a + i / g.n * a_down;
    const float* column = b + i % g.n * b_along;
    for (int64_t p = 0; p < g.k; ++p) sum += row[p * a_along] * column[p * b_down];
  }
}

void check_batch(const GemmCommand& g) {
  const auto span = [&](MatrixStrides strides, int64_t rows) {
    return g.batch * strides.batch + rows * strides.row;
  };
  const std::vector<float> a = whole_numbers(span(g.a_strides, g.transpose_a ? g.k : g.m), 1);
  const std::vector<float> b = whole_numbers(span(g.b_strides, g.transpose_b ? g.n : g.k), 2);
  std::vector<float> c = whole_numbers(span(g.c_strides, g.m), 3);

  Program program;
  const ValueIds given{program.read(0, {std::ssize(a)}), program.read(1, {std::ssize(b)}),
                       program.read(2, {std::ssize(c)})};
  const auto as = [&](DType type, ValueId x) {
    return program.type(x).dtype == type ? x : program.apply(ops::cast(type), {x});
  };
  const ValueIds stored{as(g.factor_type, given[0]), as(g.factor_type, given[1]),
                        as(g.result_type, given[2])};
  const ValueId result = as(DType::f32, program.apply(std::make_shared<GivenGemm>(g), stored));
  GuardedRun run(program, on_gpu() ? engine_under_test() : make_cpu_engine(3));
  run.set(given[0], a);
  run.set(given[1], b);
  run.set(given[2], c);
  run.run();

  for (int64_t i = 0; i < g.batch; ++i) {
    multiply_plainly(g, &a[i * g.a_strides.batch], &b[i * g.b_strides.batch],
                     &c[i * g.c_strides.batch]);
  }
  CHECK(run.guards_intact());
  CHECK(relative_error(run.get(result), c) == 0);
}

}  // namespace

TEST_CASE("batched products follow their strides, and add where they are asked to") {
  // Tiny ones share a piece. The others are in place, swapped, and cut into blocks.
  const auto [batch, m, n, k] = GENERATE(table<int64_t, int64_t, int64_t, int64_t>(
      {{700, 3, 5, 7}, {3, 20, 32, 9}, {2, 5, 40, 270}, {2, 530, 21, 80}, {1, 9, 300, 4}}));
  const DType type = GENERATE(DType::f32, DType::bf16, DType::f16);
  const int form = GENERATE(0, 1, 2, 3);
  CAPTURE(batch, m, n, k, name_of(type), form);
  GemmCommand g{m, n, k, form % 2 == 1, form >= 2};
  g.batch = batch;
  g.adds = form == 0 || form == 3;
  g.factor_type = type;
  g.result_type = form == 1 ? type : DType::f32;
  // The matrices of a lie one after another, all may share one b, and those of c interleave.
  g.a_strides = {g.a_row() + 3, (g.a_row() + 3) * (g.transpose_a ? k : m) + 1};
  g.b_strides = {g.b_row() + 1, form == 2 ? 0 : (g.b_row() + 1) * (g.transpose_b ? n : k)};
  g.c_strides = {batch * (n + 2), n + 2};
  check_batch(g);
}
