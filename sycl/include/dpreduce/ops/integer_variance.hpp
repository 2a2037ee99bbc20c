// var and std of integers of up to 16 bits, from exact sums of the values and of their squares.
#pragma once

#include <dpreduce/ops/variance.hpp>

namespace dpreduce {

// Scaling's divisor is ddof.
template <class T, int ElementBits>
struct ExactVariance {
  static_assert(std::is_same_v<T, u64>);
  using Value = T;
  static constexpr bool kSharesCount = true;

  template <class V>
  struct State {
    i64 count;
    V sum, squares;
    u32 wraps;  // of the squares; that takes 2^32 elements, so only a merge of scalars can

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.count...);
      f(states.sum...);
      f(states.squares...);
      f(states.wraps...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  // Vectors go through the digest.
  template <int N, class At>
  static DPREDUCE_INLINE void absorb(State<T>& state, const T (&values)[N], At) {
    i32 sum = 0;
    std::conditional_t<ElementBits == 8, u32, u64> squares = 0;
    DPREDUCE_UNROLL
    for (const T value : values) {
      sum += static_cast<i32>(value);
      squares += static_cast<u32>(value) * static_cast<u32>(value);
    }
    state.sum += sum;
    state.squares += squares;
    state.count += N;
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    State<V>::fields([](auto& own, auto added) DPREDUCE_LAMBDA { own += added; }, state, other);
    if constexpr (kLanes<V> == 1) state.wraps += state.squares < other.squares;
  }

  template <class V>
  static DPREDUCE_INLINE auto finish(const State<V>& state, const Scaling& scaling) {
    using Real = Vec<double, kLanes<V>>;
    const double count = target::count_as<double>(state.count), share = 1 / greater(count, 1.0);
    // About the integer nearest the mean the squares are exact, and at most half of them cancel.
    const Real sum = signed_value<Real>(state.sum), biased = sum * share + kIntegerBias;
    const V pivot = bit_cast<V>(biased) - bit_cast<u64>(kIntegerBias);
    const V excess = state.sum - pivot * static_cast<u64>(state.count);
    const Real rest = signed_value<Real>(excess);
    Real squares = Deviations<T>::difference(state.squares - pivot * (state.sum + excess), V{});
    if constexpr (kLanes<V> == 1) {
      // That was modulo 2^64. Rounded arithmetic tells how often it wrapped.
      const double rough = (state.wraps * 0x1p64 + state.squares) - sum * sum * share;
      if (rough > 0x1p63) squares += static_cast<i64>((rough - squares) * 0x1p-64 + 0.5) * 0x1p64;
    }
    const Real result =
        (squares - rest * rest * share) / degrees_of_freedom(count, scaling.divisor<double>());
    return scaling.root ? square_root(result) : result;
  }

  template <class Narrow>
  struct Digest {
    using Value = Narrow;
    static constexpr int kHalf = 4 * sizeof(Narrow);

    // The squares wrap in `low`; what their high halves add up to does not.
    template <class V>
    struct State {
      V sum, low, high;

      template <class F, class... States>
      static DPREDUCE_INLINE void fields(F f, States&... states) {
        f(states.sum...);
        f(states.low...);
        f(states.high...);
      }
    };

    template <class V>
    static DPREDUCE_INLINE State<V> identity() {
      return State<V>();
    }

    template <class V, int N, class At>
    static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
      using Word = Vec<Unsigned<sizeof(Narrow)>, kLanes<V>>;
      Word low = bit_cast<Word>(state.low);
      DPREDUCE_UNROLL
      for (const V& value : values) {
        const Word square = bit_cast<Word>(value) * bit_cast<Word>(value);
        state.sum += value;
        low += square;
        state.high += bit_cast<V>(square >> kHalf);
      }
      state.low = bit_cast<V>(low);
    }

    template <class V, class At>
    static DPREDUCE_INLINE auto expand(const State<Bits<V>>& digest, int rows, At) {
      constexpr u64 kMask = ~u64{} >> (64 - 2 * kHalf);
      const V high = bit_cast<V>(digest.high) << kHalf;
      return StateOf<ExactVariance, V>{rows, bit_cast<V>(digest.sum),
                                       high + ((bit_cast<V>(digest.low) - high) & kMask), 0};
    }
  };

 private:
  template <class Real, class V>
  static DPREDUCE_INLINE Real signed_value(V bits) {
    if constexpr (kLanes<V> == 1) {
      return static_cast<i64>(bits);
    } else {
      return small_integer<Real>(bits);
    }
  }
};

template <class T>
using ByteVariance = ExactVariance<T, 8>;
template <class T>
using ShortVariance = ExactVariance<T, 16>;

}  // namespace dpreduce
