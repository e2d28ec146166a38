// Random chains of tensor ops, rewritten and run in planned memory, against plain loops. All
// numbers are small and whole, so every result is exact.
#include <bit>
#include <numeric>
#include <random>

#include "convoy/base/text.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/views.h"
#include "convoy/ops/ops.h"
#include "convoy/plan/program_plan.h"
#include "support/catch.h"
#include "support/engine_under_test.h"

using namespace convoy;

namespace {

/// A value, and the elements that it should have.
struct Known {
  ValueId id;
  Shape shape;
  std::vector<float> elements;

  /// It broadcasts.
  float at(const Shape& index) const {
    int64_t flat = 0;
    for (size_t i = 0; i < shape.size(); ++i) {
      flat = flat * shape[i] + (shape[i] > 1 ? index[index.size() - shape.size() + i] : 0);
    }
    return elements.at(flat);
  }
};

class RandomChain {
 public:
  RandomChain(uint64_t seed, bool computes) : random_(seed) {
    Shape shape(1 + below(6));
    for (int64_t& extent : shape)
      extent = std::array{1, 2, 3, 4, 8, 16}[below(shape.size() > 3 ? 4 : 6)];
    shape[below(shape.size())] *= 4;
    values.push_back(feed(shape, 9));
    for (int64_t steps = 2 + below(7); steps > 0; --steps) {
      const Known x = below(5) == 0 ? values[below(values.size())] : values.back();
      values.push_back(computes && below(3) == 0 ? computed(x) : moved(x));
    }
  }

  Known feed(const Shape& shape, int64_t largest) {
    const auto draw = [&](const Shape& /*index*/) {
      return static_cast<float>(below(2 * largest + 1) - largest);
    };
    return feeds.emplace_back(filled(program.feed("x", {shape}), draw));
  }

  Program program;
  std::vector<Known> feeds;
  std::vector<Known> values;

 private:
  int64_t below(uint64_t count) { return static_cast<int64_t>(random_() % count); }

  Known filled(ValueId id, const auto& rule) const {
    Known y{id, program.type(id).shape};
    Shape index(y.shape.size());
    for (int64_t left = element_count(y.shape); left > 0; --left) {
      y.elements.push_back(rule(index));
      for (size_t i = index.size(); i-- > 0 && ++index[i] == y.shape[i];) index[i] = 0;
    }
    return y;
  }

  Known apply(const OpPtr& op, const ValueIds& inputs, const auto& rule) {
    return filled(program.apply(op, inputs), rule);
  }

  Known moved(const Known& x) {
    const int64_t kind = below(x.elements.size() < 1500 ? 10 : 7);
    if (kind < 2) return reshaped(x);
    if (kind < 5) return permuted(x);
    if (kind < 7) return sliced(x, below(x.shape.size()));
    return kind < 9 ? expanded(x) : joined(x, below(x.shape.size()));
  }

  Known reshaped(const Known& x) {
    Shape shape(1 + below(5), 1);
    int64_t left = std::ssize(x.elements);
    for (int64_t factor = 2; left > 1; ++factor) {
      for (; left % factor == 0; left /= factor) shape[below(shape.size())] *= factor;
    }
    return {program.apply(ops::reshape(shape), {x.id}), shape, x.elements};
  }

  Known permuted(const Known& x) {
    Shape order(x.shape.size());
    std::iota(order.begin(), order.end(), 0);
    for (int swaps = 0; swaps < 2; ++swaps) {
      const int64_t first = below(order.size());
      std::swap(order[first], order[below(order.size())]);
    }
    return apply(ops::permute(order), {x.id}, [&](const Shape& index) {
      Shape source = index;
      for (size_t i = 0; i < index.size(); ++i) source[order[i]] = index[i];
      return x.at(source);
    });
  }

  Known sliced(const Known& x, int64_t axis) {
    const int64_t first = below(x.shape[axis] / 2 + 1);
    if (x.shape.size() > 1 && below(4) == 0) {
      return apply(ops::select(axis, first), {x.id}, [&](Shape index) {
        index.insert(index.begin() + axis, first);
        return x.at(index);
      });
    }
    const int64_t step = 1 + below(5) / 3;
    return apply(ops::slice(axis, {first, x.shape[axis]}, step), {x.id}, [&](Shape index) {
      index[axis] = first + index[axis] * step;
      return x.at(index);
    });
  }

  Known expanded(const Known& x) {
    Shape shape = x.shape;
    if (below(2) == 0 || !is_among(1, shape)) shape.insert(shape.begin(), 1);
    *std::ranges::find(shape, 1) = 2 + below(2);
    return apply(ops::expand(shape), {x.id}, [&](const Shape& index) { return x.at(index); });
  }

  Known joined(const Known& x, int64_t axis) {
    const int64_t extent = x.shape[axis];
    const bool pads = below(2) == 0;
    return apply(pads ? ops::pad(axis, {0, extent}, extent + 1) : ops::concat(axis),
                 ValueIds(pads ? 1 : 2, x.id), [&](Shape index) {
                   if (pads && index[axis] == extent) return 0.0F;
                   index[axis] %= extent;
                   return x.at(index);
                 });
  }

  /// ReLU and addition work in place where they can.
  Known computed(const Known& x) {
    const int64_t kind = below(6);
    if (kind == 0) {
      return apply(ops::relu(), {x.id}, [&](const Shape& i) { return std::max(x.at(i), 0.0F); });
    }
    if (kind == 1) {
      const Known& other = *std::ranges::find(values, x.shape, &Known::shape);
      return apply(ops::add(), {x.id, other.id},
                   [&](const Shape& i) { return x.at(i) + other.at(i); });
    }
    return kind == 2 || x.shape.size() == 1 ? summed(x, below(x.shape.size())) : multiplied(x);
  }

  Known summed(const Known& x, int64_t axis) {
    return apply(ops::sum({axis}, true), {x.id}, [&](Shape index) {
      float total = 0;
      for (; index[axis] < x.shape[axis]; ++index[axis]) total += x.at(index);
      return total;
    });
  }

  /// x is either factor, and the other may be repeated along any axes of the batch.
  Known multiplied(const Known& x) {
    const size_t rank = x.shape.size();
    const bool is_left = below(2) == 0;
    const std::array transposes{below(2) == 0, below(2) == 0};
    const auto depth_axis = [&](bool of_left) {
      return of_left != transposes[of_left ? 0 : 1] ? rank - 1 : rank - 2;
    };
    const int64_t depth = x.shape[depth_axis(is_left)];
    Shape shape = x.shape;
    for (int64_t& extent : shape) extent = below(2) == 0 ? extent : 1;
    shape[rank - 1] = shape[rank - 2] = 1 + below(4);
    shape[depth_axis(!is_left)] = depth;
    const Known other = feed(shape, 1);
    const Known& a = is_left ? x : other;
    const Known& b = is_left ? other : x;
    return apply(ops::matmul(transposes[0], transposes[1]), {a.id, b.id}, [&](const Shape& index) {
      Shape in_a = index;
      Shape in_b = index;
      in_a[rank - 1] = index[rank - 2];
      in_b[rank - 2] = index[rank - 1];
      float total = 0;
      for (int64_t p = 0; p < depth; ++p) {
        in_a[depth_axis(true)] = in_b[depth_axis(false)] = p;
        total += a.at(in_a) * b.at(in_b);
      }
      return total;
    });
  }

  std::mt19937_64 random_;
};

using Outputs = std::vector<std::vector<float>>;

/// Verifies the program's plan, and runs it in that memory.
Outputs run_as_planned(const Program& program, const std::vector<Known>& feeds) {
  const std::unique_ptr<Engine> engine = engine_under_test();
  const ProgramPlan plan = plan_program(program, engine->model());
  verify(plan, program, engine->model());
  std::byte* area = engine->reserve(plan.bytes);
  const auto place = [&](int64_t offset) { return offset == not_placed ? nullptr : area + offset; };
  const std::vector<std::byte*> addresses = transformed(plan.value_offsets, place);
  std::vector<Command> commands;
  for (size_t i = 0; i < program.nodes().size(); ++i) {
    const Node& node = program.nodes()[i];
    Lowering lowering(program, node, engine->model(), addresses, place(plan.workspace_offsets[i]));
    if (!shared_view_offset(program, node)) node.op->lower(lowering);
    append(commands, lowering.commands());
  }
  const Sequence& sequence = engine->prepare(commands);
  for (const Known& feed : feeds) {
    engine->upload(0, addresses[feed.id], feed.elements.data(), program.type(feed.id).bytes());
  }
  engine->enqueue(0, sequence);
  engine->wait();
  return transformed(program.outputs(), [&](const Output& output) {
    const TensorType& type = program.type(output.value);
    std::vector<float> elements(type.elements());
    engine->download(0, elements.data(), addresses[output.value], type.bytes());
    return elements;
  });
}

double dot(const std::vector<float>& a, const std::vector<float>& b) {
  double total = 0;
  for (size_t i = 0; i < a.size(); ++i) total += double{a[i]} * b[i];
  return total;
}

int64_t count_nodes(const Program& program, const std::string& name) {
  return std::ranges::count(program.nodes(), name,
                            [](const Node& node) { return node.op->name(); });
}

}  // namespace

TEST_CASE("random chains of tensor ops and their gradients are right in planned memory") {
  int64_t composed = 0;
  int64_t folded = 0;
  int64_t shared = 0;
  for (uint64_t seed = 0; seed < (on_gpu() ? 40 : 500); ++seed) {
    INFO("seed " << seed);
    RandomChain chain(seed, true);
    Program& program = chain.program;
    const Known y = chain.values.back();
    const Known dy = chain.feed(y.shape, 1);
    const ValueIds sources = transformed(chain.feeds, &Known::id);
    program.output("y", y.id);
    for (const ValueId gradient : differentiate(program, y.id, dy.id, sources, ops::add())) {
      if (gradient != no_value) program.output(fmt::to_string(program.outputs().size()), gradient);
    }
    const Outputs plain = run_as_planned(program, chain.feeds);
    REQUIRE((plain[0] == y.elements));
    // Scaling x scales y alike, so by Euler's theorem these two sums agree.
    REQUIRE(dot(plain[1], chain.feeds[0].elements) == dot(y.elements, dy.elements));

    ops::fuse_views(program);
    REQUIRE((run_as_planned(program, chain.feeds) == plain));
    composed += count_nodes(program, "as_strided");
    folded += count_nodes(program, "strided_matmul");
    for (const Node& node : program.nodes()) shared += shared_view_offset(program, node) ? 1 : 0;
  }
  CHECK(std::min({composed, folded, shared}) > (on_gpu() ? 5 : 100));
}

TEST_CASE("random chains move 16-bit elements") {
  for (uint64_t seed = 0; seed < (on_gpu() ? 40 : 300); ++seed) {
    INFO("seed " << seed);
    RandomChain chain(seed, false);
    Program& program = chain.program;
    program.output("y", chain.values.back().id);
    ops::fuse_views(program);
    std::vector<Node> nodes = program.take_nodes();
    const ValueId rounded = program.apply(ops::cast(DType::bf16), {chain.feeds[0].id});
    for (Node& node : nodes) {
      std::ranges::replace(node.inputs, chain.feeds[0].id, rounded);
      program.append(std::move(node));
    }
    ops::mix_precision(program, DType::bf16);
    REQUIRE(count_nodes(program, "widen") == 1);
    REQUIRE((run_as_planned(program, chain.feeds)[0] == chain.values.back().elements));
  }
}

TEST_CASE("copies keep the bits of integers, which as floats would be denormal") {
  Program program;
  Known x{program.feed("x", {{19, 21, 1}, DType::i32})};
  for (int32_t i = 0; i < 19 * 21; ++i) x.elements.push_back(std::bit_cast<float>(i));
  const ValueId turned = program.apply(ops::permute({1, 0, 2}), {x.id});
  program.output("y", program.apply(ops::expand({21, 19, 17}), {turned}));
  const std::vector<float> y = run_as_planned(program, {x})[0];
  std::vector<int32_t> expected(y.size());
  for (int32_t i = 0; i < std::ssize(y); ++i) expected[i] = i / 17 % 19 * 21 + i / 17 / 19;
  CHECK((transformed(y, [](float bits) { return std::bit_cast<int32_t>(bits); }) == expected));
}

TEST_CASE("softmax gives masked elements nothing, and amax passes on a NaN") {
  Program program;
  Known x{program.feed("x", {{2, 40}}), {}, std::vector<float>(80, -INFINITY)};
  x.elements[7] = x.elements[38] = 1e30F;
  x.elements[45] = NAN;
  x.elements[46] = 1;
  program.output("softmax", program.apply(ops::softmax(1), {x.id}));
  program.output("amax", program.apply(ops::amax({1}), {x.id}));
  const Outputs y = run_as_planned(program, {x});
  for (int i = 0; i < 40; ++i) CHECK(y[0][i] == (i == 7 || i == 38 ? 0.5F : 0));
  CHECK(std::isnan(y[0][46]));
  CHECK(y[1][0] == 1e30F);
  CHECK(std::isnan(y[1][1]));
}

TEST_CASE("tensor ops say what is wrong with their inputs") {
  const auto refuses = [](const OpPtr& op, const TensorTypes& inputs, const char* words) {
    CHECK_THROWS_WITH(op->output_types(inputs), mentions(words));
  };
  const TensorType x{{2, 3, 4}};
  refuses(ops::reshape({5, 5}), {x}, "cannot reshape 2x3x4 to 5x5");
  refuses(ops::permute({0, 1}), {x}, "name each of its axes once");
  refuses(ops::permute({0, 2, -1}), {x}, "named twice");
  refuses(ops::expand({2, 6, 4}), {x}, "2x3x4 does not broadcast to 2x6x4");
  refuses(ops::slice(1, {1, 4}), {x}, "cannot take 1:4:1 along axis 1");
  refuses(ops::select(3, 0), {x}, "has no axis 3");
  refuses(ops::concat(0), {x, {{2, 4, 4}}}, "along axis 0");
  refuses(ops::sum({0}), {{{2}, DType::i32}}, "convert it to float32");
  refuses(ops::matmul(), {x, {{3, 4, 5}}}, "cannot multiply 2x3x4 by 3x4x5");
  refuses(ops::gather(1), {x, {{2, 3, 5}, DType::i32}}, "cannot gather");
  refuses(ops::index_select(0), {x, x}, "convert them to int32");
}
