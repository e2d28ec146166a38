// A ThreadBlock on a card of sm_80 or later. thread_block_host.h says what each method does.
#pragma once

namespace convoy::cuda {

class ThreadBlock {
 public:
  CONVOY_BLOCK explicit ThreadBlock(const void* shared)
      : shared_(static_cast<uint32_t>(__cvta_generic_to_shared(shared))) {}

  CONVOY_BLOCK int index() const { return static_cast<int>(blockIdx.x); }

  template <int Bytes>
  CONVOY_BLOCK void start_copy(int to, const void* from, bool is_present) {
    const size_t source = __cvta_generic_to_global(from);
    const int bytes_read = is_present ? Bytes : 0;
    // Only copies of 16 bytes can bypass the first-level cache.
    if constexpr (Bytes == 16) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                   :
                   : "r"(shared_ + to), "l"(source), "r"(bytes_read)
                   : "memory");
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                   :
                   : "r"(shared_ + to), "l"(source), "n"(Bytes), "r"(bytes_read)
                   : "memory");
    }
  }

  CONVOY_BLOCK void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

  CONVOY_BLOCK void barrier() { __syncthreads(); }

  CONVOY_BLOCK FloatPair load_pair(int from) {
    FloatPair pair;
    asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                 : "=f"(pair.value[0]), "=f"(pair.value[1])
                 : "r"(shared_ + from)
                 : "memory");
    return pair;
  }

  CONVOY_BLOCK PerThread<Fragment> load_matrices(const PerThread<int>& rows, bool transposes) {
    PerThread<Fragment> loaded;
    uint32_t(&word)[Fragment::words] = loaded[0].word;
    if (transposes) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                   : "r"(shared_ + rows[0])
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                   : "r"(shared_ + rows[0])
                   : "memory");
    }
    return loaded;
  }

  template <kernels::Half T>
  CONVOY_BLOCK static void multiply_add(const PerThread<Fragment>& a, const PerThread<Fragment>& b,
                                        PerThread<Square>& sums) {
    mma<T>(a[0].word, b[0].word, sums[0].value);
    mma<T>(a[0].word, b[0].word + 2, sums[0].value + 4);
  }

  CONVOY_BLOCK static PerThread<float> exchange(const PerThread<float>& values, int lane_bits) {
    return {{__shfl_xor_sync(all_lanes, values[0], lane_bits)}};
  }

  template <class Test>
  CONVOY_BLOCK static uint32_t vote(const Test& test) {
    return __ballot_sync(all_lanes, test(static_cast<int>(threadIdx.x % warp_lanes)));
  }

  CONVOY_BLOCK static float exp2(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
  }

  CONVOY_BLOCK static uint32_t load_word(const void* from) {
    return __ldg(static_cast<const uint32_t*>(from));
  }

  CONVOY_BLOCK static void store_word(void* to, uint32_t word) {
    *static_cast<uint32_t*>(to) = word;
  }

 private:
  static constexpr uint32_t all_lanes = 0xffffffff;

  template <class T>
  CONVOY_BLOCK static void mma(const uint32_t* a, const uint32_t* b, float* c) {
    if constexpr (std::is_same_v<T, kernels::Bf16>) {
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    } else {
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    }
  }

  uint32_t shared_;
};

}  // namespace convoy::cuda
