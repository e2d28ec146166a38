// A ThreadBlock for the simulated device. Include thread_block.h, and not this.
#pragma once

#include <vector>

namespace convoy::cuda {

/// Its threads run in lockstep, which gives a card's result only if they have no race. So it
/// follows each word of shared memory, and throws std::logic_error at any access whose outcome
/// could depend on the order of threads or copies. It does the same for an address that is
/// misaligned or out of bounds, and for a bank conflict in load_matrices(). Shared addresses count
/// bytes from 0.
class ThreadBlock {
 public:
  ThreadBlock(int index, int shared_bytes);

  int index() const { return index_; }

  /// cp.async: one thread starts to copy global to shared memory, or zeros unless `is_present`. The
  /// bytes may be read after wait_for_copies() and a barrier() that follows it.
  template <int Bytes>
  void start_copy(int to, const void* from, bool is_present) {
    start_copy(to, from, Bytes, is_present);
  }

  /// Each thread waits for its own copies.
  void wait_for_copies();
  void barrier();

  /// One thread reads shared memory.
  FloatPair load_pair(int from);

  /// ldmatrix.x4: lane 8i + r of a warp gives the address of row r of matrix i, which has 8 by 8
  /// halves. Lane 4r + c gets elements 2c and 2c + 1 of that row in word i, or with `transposes`
  /// those of column r.
  PerThread<Fragment> load_matrices(const PerThread<int>& rows, bool transposes);

  /// Two mma.m16n8k16 in each warp: sums += a b.
  template <kernels::Half T>
  static void multiply_add(const PerThread<Fragment>& a, const PerThread<Fragment>& b,
                           PerThread<Square>& sums);

  /// Each thread gets the value of the lane whose number differs from its own in `lane_bits`.
  static PerThread<float> exchange(const PerThread<float>& values, int lane_bits);

  /// Bit i of the result is test(i), for each i below 32. Every warp works it out for itself.
  template <class Test>
  static uint32_t vote(const Test& test) {
    uint32_t bits = 0;
    for (int lane = 0; lane < warp_lanes; ++lane) bits |= (test(lane) ? 1U : 0U) << lane;
    return bits;
  }

  /// A card's is within two units of the last place. Denormal results are 0.
  static float exp2(float x);

  /// One thread reads or writes four aligned bytes of global memory.
  static uint32_t load_word(const void* from);
  static void store_word(void* to, uint32_t word);

 private:
  enum class State : uint8_t {
    blank,
    in_flight,
    arrived,  ///< Only the thread that copied it knows so.
    visible,
    read  ///< Since the last barrier.
  };

  void start_copy(int to, const void* from, int bytes, bool is_present);
  size_t first_word(int address, int bytes) const;
  const uint32_t* read(int from, int bytes);

  int index_;
  std::vector<uint32_t> words_;
  std::vector<State> states_;
};

}  // namespace convoy::cuda
