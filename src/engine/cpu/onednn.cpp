// The only file that includes oneDNN, and so the only one that tells version 2 from version 3.
#include "onednn.h"

#include <omp.h>

#include <algorithm>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "convoy/base/error.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/text.h"
#include "convoy/engine/cpu.h"
#include "onednn_faults.h"
#include "page_buffer.h"

static_assert(DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP || DNNL_CPU_RUNTIME == DNNL_RUNTIME_SEQ,
              "convoy needs a oneDNN built with OpenMP or without threads, not with TBB or SYCL");

namespace convoy::cpu {
namespace {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
constexpr auto f32 = dnnl::memory::data_type::f32;

dnnl::memory::data_type type_in_onednn(DType type) {
  ensure(type == DType::f32 || type == DType::bf16, "oneDNN is given fp32 or bf16");
  return type == DType::f32 ? f32 : dnnl::memory::data_type::bf16;
}

struct PerThread {
  dnnl::stream stream;
  PageBuffer scratchpad;
};

struct Context {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  std::vector<PerThread> threads;
  OneDnn::Usage usage;
};

/// A primitive with arguments of its own for each thread.
class Runner {
 public:
  using Operands = std::vector<std::pair<int, Desc>>;

  Runner(Context& context, const dnnl::primitive_desc_base& description, Operands operands)
      : context_(context) {
    const Desc scratchpad = description.scratchpad_desc();
    int64_t& most = context.usage.scratchpad_bytes;
    most = std::max(most, static_cast<int64_t>(scratchpad.get_size()));
    ++context.usage.primitives;
    if (context.threads.empty()) return;
    primitive_ = dnnl::primitive(description.get());
    if (scratchpad.get_size() > 0) operands.emplace_back(DNNL_ARG_SCRATCHPAD, scratchpad);
    for (PerThread& thread : context.threads) {
      thread.scratchpad.reserve(static_cast<int64_t>(scratchpad.get_size()));
      auto& arguments = arguments_.emplace_back();
      for (const auto& [role, desc] : operands) {
        arguments.push_back({role, memories_.emplace_back(desc, context.engine, nullptr).get()});
      }
    }
  }

  /// `data` follows the order of the operands.
  void run(int thread, std::initializer_list<void*> data) const {
    const PerThread& mine = context_.threads[thread];
    const auto& arguments = arguments_[thread];
    for (size_t i = 0; i < arguments.size(); ++i) {
      void* pointer = i < data.size() ? data.begin()[i] : mine.scratchpad.data();
      dnnl::error::wrap_c_api(dnnl_memory_set_data_handle(arguments[i].memory, pointer),
                              "oneDNN refused a buffer");
    }
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), mine.stream.get(),
                               static_cast<int>(arguments.size()), arguments.data()),
        "a oneDNN primitive failed");
  }

 private:
  Context& context_;
  dnnl::primitive primitive_;
  std::vector<dnnl::memory> memories_;
  std::vector<std::vector<dnnl_exec_arg_t>> arguments_;
};

/// A convolution in oneDNN's terms.
struct Problem {
  explicit Problem(const ConvShape& posed) : shape(posed), type(type_in_onednn(posed.type)) {
    Dims x_dims{shape.batch, shape.in_channels};
    Dims y_dims{shape.batch, shape.out_channels};
    w_dims = {shape.out_channels / shape.groups, shape.in_channels / shape.groups};
    if (shape.groups > 1) w_dims.insert(w_dims.begin(), shape.groups);
    for (const WindowAxis& axis : shape.axes) {
      x_dims.push_back(axis.input);
      y_dims.push_back(axis.output);
      w_dims.push_back(axis.kernel);
      strides.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      before.push_back(axis.padding);
      const int64_t reach = (axis.output - 1) * axis.stride + axis.span() - axis.padding;
      after.push_back(std::max<int64_t>(reach - axis.input, 0));
    }
    const bool flat = shape.axes.size() == 2;
    x = {x_dims, type, flat ? Tag::nhwc : Tag::ndhwc};
    y = {y_dims, type, flat ? Tag::nhwc : Tag::ndhwc};
    const Tag grouped = flat ? Tag::gohwi : Tag::godhwi;
    plain_w = {w_dims, type, shape.groups > 1 ? grouped : (flat ? Tag::ohwi : Tag::odhwi)};
  }

  /// Partial sums of a weight gradient stay in fp32.
  Desc any_w(ConvPass pass) const {
    return {w_dims, pass == ConvPass::weight_gradient ? f32 : type, Tag::any};
  }

  ConvShape shape;
  dnnl::memory::data_type type;
  Desc x, y, plain_w;
  Dims w_dims, strides, gaps, before, after;
};

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attr.set_fpmath_mode(dnnl::fpmath_mode::strict);  // whatever the environment says
  return attr;
}

/// Calls visit(description) with an iterator over the implementations of the pass.
template <class Visit>
void describe(ConvPass pass, const Problem& p, const Desc& w, const dnnl::engine& engine,
              Visit visit) {
  using Forward = dnnl::convolution_forward;
  using Data = dnnl::convolution_backward_data;
  using Weights = dnnl::convolution_backward_weights;
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  constexpr auto training = dnnl::prop_kind::forward_training;
  const dnnl::primitive_attr attr = attributes();
  const Desc forward_w = pass == ConvPass::forward ? w : p.any_w(ConvPass::forward);
#if DNNL_VERSION_MAJOR >= 3
  const Forward::primitive_desc forward(engine, training, direct, p.x, forward_w, p.y, p.strides,
                                        p.gaps, p.before, p.after, attr);
  if (pass == ConvPass::forward) return visit(forward);
  if (pass == ConvPass::data_gradient) {
    return visit(Data::primitive_desc(engine, direct, p.x, w, p.y, p.strides, p.gaps, p.before,
                                      p.after, forward, attr));
  }
  visit(Weights::primitive_desc(engine, direct, p.x, w, p.y, p.strides, p.gaps, p.before, p.after,
                                forward, attr));
#else
  // Version 2's iterators point into these descriptors, which must outlive them.
  const Forward::desc forward_desc(training, direct, p.x, forward_w, p.y, p.strides, p.gaps,
                                   p.before, p.after);
  const Forward::primitive_desc forward(forward_desc, attr, engine);
  if (pass == ConvPass::forward) return visit(forward);
  if (pass == ConvPass::data_gradient) {
    const Data::desc desc(direct, p.x, w, p.y, p.strides, p.gaps, p.before, p.after);
    return visit(Data::primitive_desc(desc, attr, engine, forward));
  }
  const Weights::desc desc(direct, p.x, w, p.y, p.strides, p.gaps, p.before, p.after);
  visit(Weights::primitive_desc(desc, attr, engine, forward));
#endif
}

Desc packed_desc(ConvPass pass, const dnnl::primitive_desc_base& description) {
  return pass == ConvPass::weight_gradient ? description.diff_weights_desc(0)
                                           : description.weights_desc(0);
}

Runner make_reorder(Context& context, const Desc& from, const Desc& to) {
  const dnnl::reorder::primitive_desc description(context.engine, from, context.engine, to,
                                                  attributes());
  return {context, description, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
}

class Conv : public ConvPrimitive {
 public:
  Conv(Context& context, ConvPass pass, const Problem& p, const dnnl::primitive_desc_base& chosen)
      : unpacks_(pass == ConvPass::weight_gradient),
        packed_(packed_desc(pass, chosen)),
        reorder_(unpacks_ ? make_reorder(context, packed_, p.plain_w)
                          : make_reorder(context, p.plain_w, packed_)),
        conv_(context, chosen,
              {{pass == ConvPass::data_gradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, p.x},
               {unpacks_ ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, packed_},
               {pass == ConvPass::forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, p.y}}) {}

  const Desc& packed() const { return packed_; }
  int64_t packed_bytes() const override { return static_cast<int64_t>(packed_.get_size()); }

  void repack(int thread, void* plain, float* packed) const override {
    reorder_.run(thread, {unpacks_ ? packed : plain, unpacks_ ? plain : packed});
  }

  void run(int thread, void* x, float* packed, void* y) const override {
    conv_.run(thread, {x, packed, y});
  }

 private:
  bool unpacks_;
  Desc packed_;
  Runner reorder_;
  Runner conv_;
};

class Matmul : public GemmPrimitive {
 public:
  Matmul(Context& context, const Desc& a, const Desc& b, const Desc& c, bool adds)
      : matmul_(context, describe_matmul(context.engine, a, b, c, adds),
                {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}}) {}

  void run(int thread, const void* a, const void* b, void* c) const override {
    matmul_.run(thread, {const_cast<void*>(a), const_cast<void*>(b), c});
  }

 private:
  static dnnl::matmul::primitive_desc describe_matmul(const dnnl::engine& engine, const Desc& a,
                                                      const Desc& b, const Desc& c, bool adds) {
    dnnl::primitive_attr chosen = attributes();
    dnnl::post_ops afterwards;
    if (adds) afterwards.append_sum();
    chosen.set_post_ops(afterwards);
#if DNNL_VERSION_MAJOR >= 3
    return {engine, a, b, c, chosen};
#else
    return {dnnl::matmul::desc(a, b, c), chosen, engine};
#endif
  }

  Runner matmul_;
};

Desc describe_matrix(int64_t rows, int64_t columns, DType type, int64_t stride, bool transposed) {
  return {{rows, columns}, type_in_onednn(type), transposed ? Dims{1, stride} : Dims{stride, 1}};
}

bool has_instructions(dnnl::cpu_isa wanted) {
  // Each value is a mask, and holds those of the sets that it builds on.
  const auto mask = static_cast<unsigned>(wanted);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & mask) == mask;
}

}  // namespace

struct OneDnn::State {
  /// Null where no implementation with that filter layout fits.
  std::unique_ptr<Conv> make(ConvPass pass, const Problem& problem, const Desc& w, int64_t most) {
    std::unique_ptr<Conv> result;
    describe(pass, problem, w, context.engine, [&](dnnl::primitive_desc description) {
      while (static_cast<int64_t>(packed_desc(pass, description).get_size()) > most ||
             is_faulty(description.impl_info_str(), pass, problem.shape)) {
        if (!description.next_impl()) return;
      }
      result = std::make_unique<Conv>(context, pass, problem, description);
    });
    return result;
  }

  Context context;
  std::map<std::tuple<ConvPass, ConvShape, int64_t, const ConvPrimitive*>, std::unique_ptr<Conv>>
      primitives;
  std::map<std::tuple<Shape, bool, bool, DType, bool>, std::unique_ptr<Matmul>> matmuls;
  bool multiplies_bf16 = cpu_multiplies_bf16();
};

OneDnn::OneDnn(int threads) : state_(std::make_unique<State>()) {
  Context& context = state_->context;
  for (int i = 0; i < threads; ++i) context.threads.push_back({dnnl::stream(context.engine)});
}

OneDnn::~OneDnn() = default;

const ConvPrimitive& OneDnn::conv(ConvPass pass, const ConvShape& shape,
                                  int64_t most_packed_bytes) {
  auto& primitive = state_->primitives[{pass, shape, most_packed_bytes, nullptr}];
  if (primitive) return *primitive;
  const Problem problem(shape);
  primitive = state_->make(pass, problem, problem.any_w(pass), most_packed_bytes);
  if (!primitive)
    throw Error(
        "oneDNN has no algorithm for a convolution within the scratch memory planned for it");
  return *primitive;
}

const ConvPrimitive& OneDnn::conv(ConvPass pass, const ConvShape& shape,
                                  const ConvPrimitive& like) {
  auto& primitive = state_->primitives[{pass, shape, 0, &like}];
  if (primitive) return *primitive;
  const Desc& packed = static_cast<const Conv&>(like).packed();
  primitive = state_->make(pass, Problem(shape), packed, like.packed_bytes());
  ensure(primitive != nullptr, "oneDNN keeps a filter layout that it is given");
  return *primitive;
}

const OneDnn::Usage& OneDnn::usage() const {
  return state_->context.usage;
}

bool OneDnn::multiplies(DType type) const {
  return type == DType::f32 || (type == DType::bf16 && state_->multiplies_bf16);
}

const GemmPrimitive& OneDnn::gemm(const GemmCommand& shape) {
  const Shape sizes{shape.m, shape.n, shape.k, shape.a_row(), shape.b_row(), shape.c_row()};
  auto& matmul =
      state_->matmuls[{sizes, shape.transpose_a, shape.transpose_b, shape.result_type, shape.adds}];
  if (matmul) return *matmul;
  matmul = std::make_unique<Matmul>(
      state_->context,
      describe_matrix(shape.m, shape.k, shape.factor_type, shape.a_row(), shape.transpose_a),
      describe_matrix(shape.k, shape.n, shape.factor_type, shape.b_row(), shape.transpose_b),
      describe_matrix(shape.m, shape.n, shape.result_type, shape.c_row(), false), shape.adds);
  return *matmul;
}

void keep_onednn_on_this_thread() {
  omp_set_num_threads(1);
}

void run_gemm(const GemmCommand& command) {
  const dnnl::status status =
      dnnl::sgemm(command.transpose_a ? 'T' : 'N', command.transpose_b ? 'T' : 'N', command.m,
                  command.n, command.k, 1, static_cast<const float*>(command.a), command.a_row(),
                  static_cast<const float*>(command.b), command.b_row(), command.adds ? 1 : 0,
                  static_cast<float*>(command.c), command.c_row());
  if (status != dnnl::status::success) throw Error("oneDNN's matrix product failed");
}

}  // namespace convoy::cpu

namespace convoy {

bool cpu_multiplies_bf16() {
  const std::string chosen = environment("CONVOY_CPU_BF16");
  if (chosen.empty()) return cpu::has_instructions(dnnl::cpu_isa::avx512_core_bf16);
  if (chosen == "widened") return false;
  if (chosen == "onednn" && cpu::has_instructions(dnnl::cpu_isa::avx512_core)) return true;
  throw InputError(
      "CONVOY_CPU_BF16 is '{}'; unset it, or set it to 'widened', or to 'onednn' if the processor "
      "has AVX-512",
      chosen);
}

std::string onednn_version() {
  const dnnl::version_t* version = dnnl::version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace convoy
