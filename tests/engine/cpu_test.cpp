// Shapes large enough to be cut into pieces, against sums written out in double precision.
#include <functional>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/engine/cpu.h"
#include "convoy/graph/backward.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/ops.h"
#include "support/catch.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

using Floats = std::vector<float>;

Floats noise(int64_t count, uint64_t key) {
  Floats values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = static_cast<float>(hash64(key, i) % 2001) / 1000 - 1;
  return values;
}

/// y = op(x, w) with both gradients, run on one thread, and checked against three on each other
/// instruction set.
struct Product {
  /// `corner` is added to the first value of x and of dy.
  Product(const OpPtr& op, const Shape& x_shape, const Shape& w_shape, float corner = 0) {
    Program program;
    const ValueIds operands{program.read(0, x_shape), program.read(1, w_shape)};
    const ValueId result = program.apply(op, operands);
    y_shape = program.type(result).shape;
    const ValueId seed = program.read(2, y_shape);
    const ValueIds gradients = differentiate(program, result, seed, operands, ops::add());
    x = noise(element_count(x_shape), 1);
    w = noise(element_count(w_shape), 2);
    dy = noise(element_count(y_shape), 3);
    x[0] += corner;
    dy[0] += corner;
    int threads = 1;
    std::vector<std::string> sets = cpu_instruction_sets();
    if (sets.size() == 1) sets.push_back(sets[0]);
    for (const std::string& instruction_set : sets) {
      GuardedRun run(program, make_cpu_engine(threads, instruction_set));
      run.set(operands[0], x);
      run.set(operands[1], w);
      run.set(seed, dy);
      run.run();
      CHECK(run.guards_intact());
      if (threads == 1) {
        std::tie(y, dx, dw) =
            std::tuple(run.get(result), run.get(gradients[0]), run.get(gradients[1]));
      }
      CHECK(same_bits(y, run.get(result)));
      CHECK(same_bits(dx, run.get(gradients[0])));
      CHECK(same_bits(dw, run.get(gradients[1])));
      threads = 3;
    }
  }

  Shape y_shape;
  Floats x, w, dy, y, dx, dw;
};

/// Compares `count` elements spread over the tensor, and finds a NaN in any.
void check_spread(const Floats& actual, int64_t count,
                  const std::function<double(int64_t)>& exact) {
  Floats expected = actual;
  const int64_t size = std::ssize(actual);
  for (int64_t k = 0; k < count; ++k) {
    const int64_t i =
        std::min(k * size / count + static_cast<int64_t>(hash64(0, k) % 64), size - 1);
    expected[i] = static_cast<float>(exact(i));
  }
  CHECK(relative_error(actual, expected) < 1e-5);
}

/// A convolution of cubes or squares, with one group.
struct ConvCase {
  int64_t axes, batch, size, in, out, kernel, stride, padding, dilation;

  Shape with_spatial(int64_t first, int64_t extent, int64_t last) const {
    Shape shape(axes + 2, extent);
    shape.front() = first;
    shape.back() = last;
    return shape;
  }

  /// The input position that `tap` reads for an output position, or -1 in the padding. With
  /// `backwards`, the output position that reads an input position through `tap`.
  int64_t across(int64_t position, int64_t tap, int64_t out_size, bool backwards) const {
    const int64_t from_size = backwards ? size : out_size;
    const int64_t to_size = backwards ? out_size : size;
    int64_t result = 0;
    int64_t weight = 1;
    for (int64_t i = 0; i < axes; ++i, position /= from_size, tap /= kernel, weight *= to_size) {
      const int64_t shift = tap % kernel * dilation - padding;
      const int64_t here = position % from_size;
      if (backwards && (here - shift) % stride != 0) return -1;
      const int64_t there = backwards ? (here - shift) / stride : here * stride + shift;
      if (there < 0 || there >= to_size) return -1;
      result += there * weight;
    }
    return result + position * weight;  // what is left of `position` is the sample
  }
};

void check_convolution(const ConvCase& c) {
  const auto all = [&](int64_t value) { return Shape(c.axes, value); };
  const Product p(ops::conv({all(c.kernel), all(c.stride), all(c.padding), all(c.dilation)}, 1,
                            /*has_bounded_input=*/true),
                  c.with_spatial(c.batch, c.size, c.in), c.with_spatial(c.out, c.kernel, c.in));
  const int64_t taps = element_count(all(c.kernel));
  const auto filter = [&](int64_t o, int64_t tap, int64_t i) {
    return p.w[(o * taps + tap) * c.in + i];
  };
  check_spread(p.y, 500, [&](int64_t index) {
    double sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t at = c.across(index / c.out, tap, p.y_shape[1], false);
      for (int64_t i = 0; at >= 0 && i < c.in; ++i)
        sum += p.x[at * c.in + i] * filter(index % c.out, tap, i);
    }
    return sum;
  });
  check_spread(p.dx, 500, [&](int64_t index) {
    double sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t at = c.across(index / c.in, tap, p.y_shape[1], true);
      for (int64_t o = 0; at >= 0 && o < c.out; ++o)
        sum += p.dy[at * c.out + o] * filter(o, tap, index % c.in);
    }
    return sum;
  });
  check_spread(p.dw, 60, [&](int64_t index) {
    double sum = 0;
    for (int64_t position = 0; position < std::ssize(p.dy) / c.out; ++position) {
      const int64_t at = c.across(position, index / c.in % taps, p.y_shape[1], false);
      if (at >= 0)
        sum += p.x[at * c.in + index % c.in] * p.dy[position * c.out + index / (c.in * taps)];
    }
    return sum;
  });
}

}  // namespace

TEST_CASE("convolutions are right however they are cut") {
  SECTION("uneven runs of samples") {
    check_convolution({2, 13, 16, 16, 32, 3, 1, 1, 1});
  }
  SECTION("blocks of output channels") {
    check_convolution({2, 5, 16, 24, 192, 3, 1, 1, 1});
  }
  SECTION("a first layer") {
    check_convolution({2, 9, 32, 3, 20, 3, 1, 1, 1});
  }
  SECTION("slabs") {
    check_convolution({2, 2, 57, 48, 64, 3, 1, 1, 1});
  }
  SECTION("strided slabs") {
    check_convolution({2, 1, 90, 32, 64, 5, 2, 1, 1});
  }
  SECTION("dilated slabs") {
    check_convolution({2, 1, 64, 48, 48, 3, 1, 2, 2});
  }
  SECTION("slabs with many channels") {
    check_convolution({2, 1, 40, 24, 192, 3, 1, 1, 1});
  }
  SECTION("window lines of any length") {
    check_convolution({2, 3, 19, 5, 16, 2, 3, 1, 1});
  }
  SECTION("slabs of a volume") {
    check_convolution({3, 1, 20, 16, 32, 3, 1, 1, 1});
  }
}

TEST_CASE("Winograd's convolutions are right at any edge") {
  const ConvCase c =
      GENERATE(ConvCase{2, 3, 7, 80, 144, 3, 1, 1, 1},   // uneven blocks of channels
               ConvCase{2, 40, 17, 16, 16, 3, 1, 0, 1},  // several partial filters
               ConvCase{2, 2, 3, 32, 48, 3, 1, 3, 1},    // windows of padding alone
               ConvCase{2, 2, 7, 512, 512, 3, 1, 1, 1},  // the longest sums
               ConvCase{2, 5, 16, 48, 80, 4, 2, 1, 1},
               ConvCase{2, 3, 13, 16, 32, 4, 2, 0, 1},  // no window has the last line
               ConvCase{2, 3, 9, 32, 16, 4, 2, 2, 1}, ConvCase{3, 2, 7, 48, 16, 3, 1, 0, 1},
               ConvCase{3, 2, 5, 16, 32, 3, 1, 2, 1});
  CAPTURE(c.axes, c.size, c.in, c.out, c.kernel, c.padding);
  check_convolution(c);
}

TEST_CASE("a hot pixel changes only the results that it has a part in") {
  const int64_t kernel = GENERATE(3, 4);
  const int64_t stride = kernel - 2;
  const OpPtr conv = ops::conv({{kernel, kernel}, {stride, stride}, {1, 1}, {1, 1}}, 1);
  const Shape x{2, 12, 12, 16};
  const Shape w{16, kernel, kernel, 16};
  const Product plain(conv, x, w);
  const Product hot(conv, x, w, 1e6);
  // The corner reaches the first three pixels of the first three lines, at most.
  const auto far_pixels = [](Floats values, int64_t width) {
    for (int64_t line = 0; line < 3; ++line) std::fill_n(&values[line * width * 16], 3 * 16, 0.0F);
    return values;
  };
  // Likewise the taps up to (1, 1) of the first input channel, and all of the first filter.
  const auto far_taps = [&](Floats values) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t tap = i / 16 % (kernel * kernel);
      const bool is_near = i % 16 == 0 && tap / kernel < 2 && tap % kernel < 2;
      if (is_near || i < kernel * kernel * 16) values[i] = 0;
    }
    return values;
  };
  const int64_t y_width = plain.y_shape[2];
  CHECK(relative_error(far_pixels(hot.y, y_width), far_pixels(plain.y, y_width)) < 1e-6);
  CHECK(relative_error(far_pixels(hot.dx, 12), far_pixels(plain.dx, 12)) < 1e-6);
  CHECK(relative_error(far_taps(hot.dw), far_taps(plain.dw)) < 1e-6);
}

TEST_CASE("convolutions of few channels are right at any edge") {
  const ConvCase c =
      GENERATE(ConvCase{2, 9, 28, 1, 32, 3, 1, 1, 1}, ConvCase{2, 3, 75, 3, 64, 7, 2, 3, 1},
               ConvCase{2, 5, 33, 3, 112, 4, 2, 0, 1}, ConvCase{2, 2, 11, 15, 16, 1, 3, 2, 1},
               ConvCase{3, 3, 13, 1, 32, 5, 1, 2, 1}, ConvCase{3, 2, 14, 2, 48, 3, 2, 1, 1});
  CAPTURE(c.axes, c.size, c.in, c.out, c.kernel, c.padding);
  check_convolution(c);
}

TEST_CASE("matrix products are right however they are cut") {
  const Shape sizes = GENERATE(Shape{16, 300, 1000}, Shape{333, 70, 130}, Shape{37, 515, 67},
                               Shape{1, 9, 3}, Shape{600, 528, 17});
  const int64_t m = sizes[0];
  const int64_t n = sizes[1];
  const int64_t k = sizes[2];
  const Product p(ops::dense(), {m, k}, {n, k});
  const auto dot = [](const float* a, int64_t a_step, const float* b, int64_t b_step,
                      int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += a[i * a_step] * b[i * b_step];
    return sum;
  };
  check_spread(p.y, 500, [&](int64_t i) { return dot(&p.x[i / n * k], 1, &p.w[i % n * k], 1, k); });
  check_spread(p.dx, 500, [&](int64_t i) { return dot(&p.dy[i / k * n], 1, &p.w[i % k], k, n); });
  check_spread(p.dw, 500, [&](int64_t i) { return dot(&p.dy[i / k], n, &p.x[i % k], k, m); });
}

TEST_CASE("batch norm keeps its accuracy over many rows with a large mean") {
  Program program;
  const ValueIds inputs{program.read(0, {300000, 2}), program.read(1, {2}), program.read(2, {2})};
  const ValueIds outputs = program.apply_all(ops::batch_norm(1e-5F), inputs);
  Floats x(600000);
  for (size_t i = 0; i < x.size(); ++i) x[i] = i / 2 % 2 == 0 ? 999 : 1001;
  GuardedRun run(program, make_cpu_engine(2));
  run.set(inputs[0], x);
  run.run();
  CHECK(relative_error(run.get(outputs[1]), {1000, 1000}) < 1e-6);
  CHECK(relative_error(run.get(outputs[2]), {1, 1}) < 1e-5);
}

TEST_CASE("each stream keeps its order, however much is queued") {
  constexpr int64_t count = 100000;
  constexpr int streams = 3;
  const auto engine = make_cpu_engine(streams);
  auto* memory = reinterpret_cast<float*>(engine->reserve(count * 8 * streams));
  std::vector<const Sequence*> increments;
  for (int stream = 0; stream < streams; ++stream) {
    float* total = memory + count * 2 * stream;
    const std::vector<Command> commands{
        map_command(kernels::Fill{1, total + count}, 1, count),
        map_command(kernels::Add<float>{total, total + count, total}, 1, count),
        map_command(kernels::Fill{0, total + count}, 1, count)};
    increments.push_back(&engine->prepare(commands));
  }
  for (int stream = 0; stream < streams; ++stream) {
    for (int i = 0; i < 600 + stream; ++i) engine->enqueue(stream, *increments[stream]);
  }
  engine->wait();
  for (int stream = 0; stream < streams; ++stream) {
    const float* total = memory + count * 2 * stream;
    CHECK(std::count(total, total + count, 600 + stream) == count);
  }
}

TEST_CASE("the engine refuses what it cannot run") {
  CHECK_THROWS_WITH(make_cpu_engine(1, "sse9"), mentions("baseline"));
  const Command unknown = MapCommand{.kernel = "nonesuch", .rows = 1, .columns = 1};
  CHECK_THROWS_WITH(make_cpu_engine(1)->prepare({&unknown, 1}), mentions("nonesuch"));
  CHECK_THROWS_WITH(make_cpu_engine(1)->reserve(int64_t{1} << 60), mentions("cannot allocate"));
}
