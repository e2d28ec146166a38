// The primitives of imported graphs: on constants against written results, and in programs against
// those on constants.
#include <random>

#include "bench.h"
#include "convoy/base/input_limits.h"
#include "import/tensor_parts.h"

using namespace convoy;
using namespace convoy::aten;

namespace {

using Names = std::vector<std::string>;
using Primitive = std::function<Tensor(const Tensor&)>;

Tensor whole(double number) {
  return {number, Scalar::integer};
}

class RandomPrimitives {
 public:
  explicit RandomPrimitives(uint64_t seed) : random_(seed) {}

  Shape shape() {
    Shape extents(1 + below(4));
    for (int64_t& extent : extents) extent = std::array{1, 2, 3, 4, 6}[below(5)];
    return extents;
  }

  Order order(size_t rank) {
    Order axes = plain_order(rank);
    for (size_t i = rank; i > 1; --i) std::swap(axes[i - 1], axes[below(i)]);
    return axes;
  }

  Primitive next(const Shape& x) {
    const int64_t axis = below(x.size());
    const int64_t first = below(x[axis]);
    const int64_t step = 1 + below(2);
    Shape other = x;
    other[axis] = 1;
    Shape wider = x;
    wider.insert(wider.begin() + axis, 1);
    const std::vector<Primitive> choices{
        [to = factors(element_count(x))](auto& t) { return reshape(t, to); },
        [axes = order(x.size())](auto& t) { return permute(t, axes); },
        [=](auto& t) {
          return slice(t, axis, {first, x[axis]}, step);
        },
        [=](auto& t) { return pad(t, axis, first, step); },
        [=](auto& t) {
          return concat({t, counting(other), t * 2.0}, axis);
        },
        [=](auto& t) { return t - counting(other); },
        [=](auto& t) { return t + reduce(Reduction::amax, t, {axis}, true); },
        [=](auto& t) { return reduce(Reduction::sum, t, {axis}, x.size() == 1); },
        [=](auto& t) {
          return index_select(t, axis, counting({2, 1}, -1, Scalar::integer));
        },
        [=](auto& t) { return gather(t, axis, full(other, -1, Scalar::integer)); },
        [=](auto& t) {
          return matmul(t, counting({x.back(), 2}, -2));
        },
        [=](auto& t) {
          Shape repeated = wider;
          repeated[axis] = 2;
          return expand(reshape(t, wider), repeated);
        }};
    return choices[below(choices.size())];
  }

 private:
  int64_t below(uint64_t count) { return static_cast<int64_t>(random_() % count); }

  Shape factors(int64_t count) {
    Shape extents;
    for (int64_t tries = below(6); tries > 0; --tries) {
      const int64_t factor = 1 + below(4);
      if (count % factor != 0) continue;
      extents.push_back(factor);
      count /= factor;
    }
    extents.insert(extents.begin() + below(extents.size() + 1), count);
    return extents;
  }

  std::mt19937_64 random_;
};

}  // namespace

TEST_CASE("primitives on constants give PyTorch's results") {
  const Tensor x = counting({2, 3});
  CHECK(floats_of(permute(x, {1, 0})) == Floats{0, 3, 1, 4, 2, 5});
  CHECK(floats_of(slice(x, -1, {0, 3}, 2)) == Floats{0, 2, 3, 5});
  CHECK(floats_of(pad(x, 1, 1, 0)) == Floats{0, 0, 1, 2, 0, 3, 4, 5});
  CHECK(floats_of(concat({full({1, 3}, 7), x}, 0)) == Floats{7, 7, 7, 0, 1, 2, 3, 4, 5});
  CHECK(floats_of(index_select(x, 1, {{2}, {-1, 0}, Scalar::integer})) == Floats{2, 0, 5, 3});
  CHECK(floats_of(gather(x, 1, {{2, 1}, {2, 1}, Scalar::integer})) == Floats{2, 4});
  CHECK(floats_of(reduce(Reduction::mean, x, {0})) == Floats{1.5, 2.5, 3.5});
  CHECK(floats_of(reduce(Reduction::amin, x, {1})) == Floats{0, 3});
  CHECK(floats_of(reduce(Reduction::sum, expand(x, {4, 2, 3}), {})) == Floats{60});
  CHECK(floats_of(matmul(x, permute(x, {1, 0}))) == Floats{5, 14, 14, 50});
  CHECK(floats_of(to(x * -0.75, Scalar::integer)) == Floats{0, 0, -1, -2, -3, -3});
  CHECK(matmul(counting({3}), counting({3})).shape().empty());
  CHECK(concat({slice(x, 0, {0, 0}), x}, 0).shape() == Shape{2, 3});
}

TEST_CASE("integers fold exactly, and real numbers as fp32 rounds") {
  CHECK((whole(0x1p40) + whole(1)).values()[0] == 0x1p40 + 1);
  CHECK((Tensor(0x1p40) + Tensor(1.0)).values()[0] == 0x1p40);
  CHECK((Tensor(1, Scalar::boolean) + Tensor(1, Scalar::boolean)).values()[0] == 1);
  Bench bench;
  const Tensor x = counting({40}, -20) / 7.0;
  CHECK(same_bits(bench.run(map(ops::gelu(false), {bench.fed(x)})),
                  floats_of(map(ops::gelu(false), {x}))));
  CHECK_THROWS_WITH(bench.fed(counting({2}, 0, Scalar::integer)) * whole(0x1p24 + 1),
                    mentions("exact only up to 2^24"));
}

TEST_CASE("random chains of primitives give the same in a program as on constants") {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    INFO("seed " << seed);
    RandomPrimitives random(seed);
    Bench bench;
    Tensor expected = counting(random.shape(), -5);
    Tensor computed = bench.fed(expected, random.order(expected.rank()));
    for (int step = 0; step < 5; ++step) {
      const Primitive primitive = random.next(expected.shape());
      expected = primitive(expected);
      computed = primitive(computed);
    }
    REQUIRE(computed.shape() == expected.shape());
    REQUIRE(bench.run(computed) == floats_of(expected));
  }
}

TEST_CASE("an image stays channels-last") {
  Bench bench;
  const Tensor x = bench.fed(counting({2, 6, 4, 4}), channels_last(4));
  const Tensor gate = reshape(reduce(Reduction::mean, x, {2, 3}), {2, 6, 1, 1});
  Tensor y = concat({x * gate + counting({6, 1, 1}), slice(x, 1, {0, 2})}, 1);
  y = reshape(reshape(pad(y, 3, 1, 1), {2, 2, 4, 4, 6}) * 2.0, {2, 8, 24});
  permute(y, {0, 2, 1}).value(bench.builder);
  CHECK(is_among("global_average_pool", bench.ops()));
  CHECK_FALSE(is_among("permute", bench.ops()));
}

TEST_CASE("constants that repeat stay small, and equal ones share a variable") {
  const Tensor mask = compare(ops::Relation::less, counting({100, 1}), counting({100}, 0.5));
  const Tensor large = expand(mask, {1'000'000, 100, 100}) * full({1'000'000, 1, 1}, 2);
  CHECK(large.parts().numbers->size() == 10'000);
  CHECK_THROWS_WITH(large.values(), mentions("over the limit"));
  Bench bench;
  CHECK(counting({5}).value(bench.builder) == counting({5}).value(bench.builder));
  full({5}, 3).value(bench.builder);
  CHECK(bench.graph.variables.size() == 1);
  CHECK(bench.ops() == Names{"fill"});
}

TEST_CASE("folding has a budget") {
  const FoldingBudget budget;
  FoldingBudget::spend(input_limit::folded_values - 100);
  CHECK_THROWS_WITH(counting({20, 1}) + counting({20}), mentions("from constants alone"));
}

TEST_CASE("a matrix that is held by its diagonals has the elements of one that is not") {
  const auto banded = [](const Tensor& offsets) {
    const Tensor is_near = compare(ops::Relation::greater, offsets, -2);
    return where(is_near * compare(ops::Relation::less, offsets, 1), offsets * 0.5 + 3, -1);
  };
  for (const auto& [rows, columns] : {std::pair{3, 5}, {5, 3}, {4, 4}}) {
    const Tensor row = counting({columns}, 1);
    const Tensor column = counting({rows, 1, 1}, 2);
    for (const auto& [a, b] : {std::pair{row, column}, {column, row}}) {
      const Tensor compact = banded(a - b);
      const Tensor in_full = banded(a + b * -1);
      CHECK(compact.parts().numbers.diagonals() != nullptr);
      CHECK(in_full.parts().numbers.diagonals() == nullptr);
      CHECK(compact.shape() == in_full.shape());
      CHECK(compact.values() == in_full.values());
    }
  }
}

TEST_CASE("mixed precision rounds neither integers nor a residual stream") {
  Bench bench;
  const Tensor x = bench.fed(counting({2, 2}, 300));
  const Tensor product = matmul(x, Tensor({2, 2}, {0, 1, 0, 0}));
  const Tensor flags = compare(ops::Relation::greater, product, 0.0);
  const ValueId index =
      (flags + bench.fed(counting({2, 2}, 1001, Scalar::integer))).value(bench.builder);
  const ValueId stream = (x + product * 0.0).value(bench.builder);
  ops::mix_precision(bench.builder.program(), DType::bf16);
  CHECK(bench.builder.type(product.value(bench.builder)).dtype == DType::bf16);
  CHECK(bench.run(index) == Floats{1001, 1003, 1003, 1005});
  CHECK(bench.run(stream) == Floats{300, 301, 302, 303});
}

TEST_CASE("primitives refuse shapes that do not suit") {
  const Tensor x = counting({2, 3});
  CHECK_THROWS_WITH(reshape(x, {4, -1}), mentions("cannot reshape"));
  CHECK_THROWS_WITH(reshape(x, {-1, -1}), mentions("cannot reshape"));
  CHECK_THROWS_WITH(permute(x, {0, 0}), mentions("each axis"));
  CHECK_THROWS_WITH(expand(x, {4, 3}), mentions("cannot expand"));
  CHECK_THROWS_WITH(slice(x, 0, {1, 3}), mentions("cannot take"));
  CHECK_THROWS_WITH(concat({x, counting({2, 2})}, 0), mentions("cannot join"));
  CHECK_THROWS_WITH(index_select(x, 0, whole(2)), mentions("outside an axis"));
  CHECK_THROWS_WITH(x + counting({2}), mentions("cannot broadcast"));
  CHECK_THROWS_WITH(matmul(x, x), mentions("cannot multiply"));
}
