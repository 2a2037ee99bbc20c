// An operator whose code dpreduce/_kernels/generated writes at first use, for a GPU's kernels.
//
// It keeps the contract of ops/contract.hpp, so every strategy serves it. Its states, samples and
// results are only words here. Once its functions are inlined, the words that it does not use are
// dropped, except that a shuffle or local memory moves all of a state's. So the build makes each
// kernel for a few sizes.
#pragma once

#include <dpreduce/loader.hpp>
#include <dpreduce/ops/contract.hpp>
#include <dpreduce/target/group.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

namespace dpreduce {

// The numbers that the operator's formulas use. An operator's functions take no context, so each
// work-group first copies them from the kernel's arguments to local memory.
constexpr int kMostNumbers = 128;
struct Numbers {
  u64 words[kMostNumbers];
};
inline sycl::ext::oneapi::experimental::work_group_static<Numbers> numbers;

DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_has_numbers(), dpreduce_batch(),
    dpreduce_sample_words(), dpreduce_result_words();
DPREDUCE_GENERATED void dpreduce_keep_numbers(Numbers*, const char* inputs);

using Make = void(const Numbers*, void* made);
using Include = void(const Numbers*, void* state, const void* other);
using Send = void(const Numbers*, const void* state, char* out, i64 place);
DPREDUCE_GENERATED Make dpreduce_identity, dpreduce_neutral;
DPREDUCE_GENERATED Include dpreduce_merge, dpreduce_prepend, dpreduce_absorb_1, dpreduce_absorb_2,
    dpreduce_absorb_4, dpreduce_absorb_8, dpreduce_absorb_16;
DPREDUCE_GENERATED void dpreduce_finish(const Numbers*, const void* state, void* result);
DPREDUCE_GENERATED Send dpreduce_write, dpreduce_store;

// A state of up to two words fits a cell, in which zero stands for the identity.
template <class Op, bool Fits>
struct InOneCell {};

template <class Op>
struct InOneCell<Op, true> {
  template <class Atomics, class State>
  static DPREDUCE_INLINE void publish(Cell* cell, const State& state) {
    u64 expected, seen = 0;
    do {
      State total = collect(Cell{{expected = seen, 0}});
      Op::merge(total, state);
      seen = Atomics::compare_exchange(cell->words, expected, bits_of(total) ^ identity_bits());
    } while (seen != expected);
  }

  static DPREDUCE_INLINE auto collect(const Cell& cell) {
    using State = StateOf<Op>;
    return bit_cast<State>(static_cast<Unsigned<sizeof(State)>>(cell.words[0] ^ identity_bits()));
  }

 private:
  template <class State>
  static DPREDUCE_INLINE u64 bits_of(const State& state) {
    return bit_cast<Unsigned<sizeof(State)>>(state);
  }
  static DPREDUCE_INLINE u64 identity_bits() { return bits_of(identity_of<Op>()); }
};

template <int Words>
struct Linked {
  using Value = u32;
  static constexpr bool kGenerated = true;
  static constexpr int kMostColumns = kFewRegisters ? (Words <= 2 ? 4 / Words : 1)
                                      : Words <= 4  ? 4
                                      : Words <= 8  ? 2
                                                    : 1;

  struct Opaque {
    u32 words[Words];
  };
  template <class>
  using State = Opaque;
  template <class>
  using Sample = Opaque;

  // Every item of the work-group must call it, before anything else.
  static DPREDUCE_INLINE void start(const char* inputs) {
    if (!dpreduce_has_numbers()) return;
    if (target::item() == 0) dpreduce_keep_numbers(&numbers, inputs);
    target::barrier();
  }

  // The most samples that a reduction should absorb at once.
  static DPREDUCE_INLINE u32 batch() { return dpreduce_batch(); }

  static DPREDUCE_INLINE u32 used_words(bool of_sample) {
    return of_sample ? dpreduce_sample_words() : dpreduce_result_words();
  }

  template <class>
  static DPREDUCE_INLINE Opaque identity() {
    Opaque state{};
    dpreduce_identity(&numbers, &state);
    return state;
  }

  // The sample that leaves a state as it is.
  static DPREDUCE_INLINE Opaque neutral() {
    Opaque sample{};
    dpreduce_neutral(&numbers, &sample);
    return sample;
  }

  template <int N, class At>
  static DPREDUCE_INLINE void absorb(Opaque& state, const Opaque (&samples)[N], At) {
    static_assert(N <= 16 && !(N & (N - 1)));
    if constexpr (N == 1) dpreduce_absorb_1(&numbers, &state, samples);
    if constexpr (N == 2) dpreduce_absorb_2(&numbers, &state, samples);
    if constexpr (N == 4) dpreduce_absorb_4(&numbers, &state, samples);
    if constexpr (N == 8) dpreduce_absorb_8(&numbers, &state, samples);
    if constexpr (N == 16) dpreduce_absorb_16(&numbers, &state, samples);
  }

  // Adds a sample that comes before the state's elements.
  static DPREDUCE_INLINE void prepend(Opaque& state, Opaque sample) {
    dpreduce_prepend(&numbers, &state, &sample);
  }

  static DPREDUCE_INLINE void merge(Opaque& state, Opaque later) {
    dpreduce_merge(&numbers, &state, &later);
  }

  static DPREDUCE_INLINE Opaque finish(Opaque state, const Scaling& = {}) {
    Opaque result{};
    dpreduce_finish(&numbers, &state, &result);
    return result;
  }

  static DPREDUCE_INLINE void store(char* out, i64 place, Opaque result) {
    dpreduce_store(&numbers, &result, out, place);
  }

  // Finishes and stores. These results need not fit the words.
  static DPREDUCE_INLINE void write(char* out, i64 place, Opaque state) {
    dpreduce_write(&numbers, &state, out, place);
  }
};

template <int Words>
struct Generated : Linked<Words>, InOneCell<Linked<Words>, (Words <= 2)> {};

}  // namespace dpreduce
