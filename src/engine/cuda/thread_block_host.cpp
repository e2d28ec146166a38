// The layouts here are those of the PTX ISA. They use none of Square's functions, so that they test
// the kernels' idea of them.
#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "thread_block.h"

namespace convoy::cuda {
namespace {

constexpr int word_bytes = 4;
constexpr int matrix_rows = 8;
constexpr int matrix_row_bytes = 16;

void require(bool condition, const char* misuse) {
  if (!condition) throw std::logic_error(misuse);
}

void require_aligned(const void* global, int bytes) {
  require(reinterpret_cast<uintptr_t>(global) % bytes == 0, "a global address is misaligned");
}

/// The 32 banks serve 128 bytes at once, so each of a matrix's rows needs its own eighth of them.
void require_distinct_banks(const int* rows) {
  unsigned taken = 0;
  for (int row = 0; row < matrix_rows; ++row) taken |= 1U << (rows[row] / matrix_row_bytes % 8);
  require(taken == 0xff, "the rows of a matrix in shared memory have a bank conflict");
}

uint32_t half_at(const uint32_t* words, int index) {
  return words[index / 2] >> (index % 2 * 16) & 0xffff;
}

using WarpMatrix = std::array<std::array<float, 16>, 16>;

/// `rows_first` says whether word 1 lies eight rows further than word 0, or eight columns.
template <class T>
WarpMatrix gather_factor(const Fragment* lanes, bool rows_first) {
  WarpMatrix matrix;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (int word = 0; word < Fragment::words; ++word) {
      const int row = lane / 4 + 8 * (rows_first ? word % 2 : word / 2);
      const int column = lane % 4 * 2 + 8 * (rows_first ? word / 2 : word % 2);
      const uint32_t pair = lanes[lane].word[word];
      // Transposed, so that the loops of a product run along rows.
      matrix[column][row] = kernels::from_half<T, float>(pair & 0xffff);
      matrix[column + 1][row] = kernels::from_half<T, float>(pair >> 16);
    }
  }
  return matrix;
}

}  // namespace

ThreadBlock::ThreadBlock(int index, int shared_bytes)
    : index_(index), words_(shared_bytes / word_bytes), states_(words_.size(), State::blank) {}

size_t ThreadBlock::first_word(int address, int bytes) const {
  require(address >= 0 && address + bytes <= std::ssize(words_) * word_bytes,
          "a shared address is out of bounds");
  require(address % bytes == 0, "a shared address is misaligned");
  return address / word_bytes;
}

void ThreadBlock::start_copy(int to, const void* from, int bytes, bool is_present) {
  require_aligned(from, bytes);
  const size_t first = first_word(to, bytes);
  for (size_t i = first; i < first + bytes / word_bytes; ++i) {
    require(states_[i] == State::blank || states_[i] == State::visible,
            "shared memory is overwritten while another thread may use it");
    states_[i] = State::in_flight;
  }
  // The source is touched even for zeros, since the ISA does not say that it may be invalid.
  std::memcpy(&words_[first], from, bytes);
  if (!is_present) std::memset(&words_[first], 0, bytes);
}

void ThreadBlock::wait_for_copies() {
  std::ranges::replace(states_, State::in_flight, State::arrived);
}

void ThreadBlock::barrier() {
  for (State& state : states_) {
    if (state == State::arrived || state == State::read) state = State::visible;
  }
}

const uint32_t* ThreadBlock::read(int from, int bytes) {
  const size_t first = first_word(from, bytes);
  for (size_t i = first; i < first + bytes / word_bytes; ++i) {
    require(states_[i] != State::blank, "shared memory is read that was never written");
    require(states_[i] != State::in_flight, "shared memory is read without a wait for its copy");
    require(states_[i] != State::arrived, "shared memory is read without a barrier after its copy");
    states_[i] = State::read;
  }
  return &words_[first];
}

FloatPair ThreadBlock::load_pair(int from) {
  FloatPair pair{};
  std::memcpy(&pair, read(from, sizeof pair), sizeof pair);
  return pair;
}

PerThread<Fragment> ThreadBlock::load_matrices(const PerThread<int>& rows, bool transposes) {
  PerThread<Fragment> loaded;
  for (int first = 0; first < block_threads; first += matrix_rows) {
    std::array<const uint32_t*, matrix_rows> matrix{};
    for (int row = 0; row < matrix_rows; ++row) {
      matrix[row] = read(rows[first + row], matrix_row_bytes);
    }
    require_distinct_banks(&rows[first]);
    Fragment* warp = &loaded[first - first % warp_lanes];
    for (int lane = 0; lane < warp_lanes; ++lane) {
      const int line = lane / 4;
      const size_t pair = lane % 4;
      warp[lane].word[first % warp_lanes / matrix_rows] =
          transposes ? half_at(matrix[2 * pair], line) | half_at(matrix[2 * pair + 1], line) << 16
                     : matrix[line][pair];
    }
  }
  return loaded;
}

template <kernels::Half T>
void ThreadBlock::multiply_add(const PerThread<Fragment>& a, const PerThread<Fragment>& b,
                               PerThread<Square>& sums) {
  for (int first = 0; first < block_threads; first += warp_lanes) {
    const WarpMatrix left = gather_factor<T>(&a[first], /*rows_first=*/true);    // [k][m]
    const WarpMatrix right = gather_factor<T>(&b[first], /*rows_first=*/false);  // [k][n]
    WarpMatrix product{};
    for (int m = 0; m < 16; ++m) {
      for (int k = 0; k < 16; ++k) {
        for (int n = 0; n < 16; ++n) product[m][n] += left[k][m] * right[k][n];
      }
    }
    for (int lane = 0; lane < warp_lanes; ++lane) {
      for (int part = 0; part < 2; ++part) {
        for (int i = 0; i < 4; ++i) {
          sums[first + lane].value[4 * part + i] +=
              product[lane / 4 + (i < 2 ? 0 : 8)][8 * part + lane % 4 * 2 + i % 2];
        }
      }
    }
  }
}

template void ThreadBlock::multiply_add<kernels::Bf16>(const PerThread<Fragment>&,
                                                       const PerThread<Fragment>&,
                                                       PerThread<Square>&);
template void ThreadBlock::multiply_add<kernels::Fp16>(const PerThread<Fragment>&,
                                                       const PerThread<Fragment>&,
                                                       PerThread<Square>&);

PerThread<float> ThreadBlock::exchange(const PerThread<float>& values, int lane_bits) {
  PerThread<float> others;
  for (const int thread : held_threads()) others[thread] = values[thread ^ lane_bits];
  return others;
}

float ThreadBlock::exp2(float x) {
  return x < -126 ? 0 : std::exp2(x);
}

uint32_t ThreadBlock::load_word(const void* from) {
  require_aligned(from, word_bytes);
  uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}

void ThreadBlock::store_word(void* to, uint32_t word) {
  require_aligned(to, word_bytes);
  std::memcpy(to, &word, sizeof word);
}

}  // namespace convoy::cuda
