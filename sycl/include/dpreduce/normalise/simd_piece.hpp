// A CPU's sweeps over a piece of a row, or of one row in each lane, that lies in the cache.
#pragma once

#include <dpreduce/ops/normalisers.hpp>
#include <dpreduce/simd/vectors.hpp>

namespace dpreduce::simd {

// `count` values for each row. Along one row they fill whole vectors and a tail; across rows they
// are as many vectors, `pitch` bytes apart.
template <class Norm, bool AlongRow>
class RowPiece {
  using T = typename Norm::Value;
  using V = Native<T>;
  static constexpr int kWidth = kLanes<V>, kBatch = 8;

 public:
  using Level = std::conditional_t<AlongRow, T, V>;
  using State = StateOf<Norm, Level>;

  DPREDUCE_INLINE RowPiece(int count, i64 pitch)
      : count_(count),
        whole_(AlongRow ? count / kWidth : count),
        tail_(AlongRow ? count % kWidth : 0),
        pitch_(AlongRow ? sizeof(V) : pitch) {}

  // Also writes the kept values, unless `kept` is null. `ahead` is memory to ask for meanwhile.
  DPREDUCE_INLINE State summarise(const char* x, char* kept, Origin<Level>& origin,
                                  const char* ahead) const {
    const auto combine = [](V a, V b) DPREDUCE_LAMBDA { return Norm::combine(a, b); };
    const V tail = load_tail(x, spread(load<Level>(x)));
    const auto sweep = [&](auto map, auto join) DPREDUCE_LAMBDA {
      V found = map(tail);
      in_batches([&](auto size, i64 at) DPREDUCE_LAMBDA {
        const auto mapped = [&](int j)
                                DPREDUCE_LAMBDA { return map(load<V>(x + at + j * pitch_)); };
        found = join(found, pairwise<decltype(size)::value>(mapped, join));
      });
      return gather(found, join);
    };
    origin.inverse = Level{};
    if constexpr (Norm::kScales) {
      const Level peak = sweep([](V value) DPREDUCE_LAMBDA { return magnitude(value); },
                               [](V a, V b) DPREDUCE_LAMBDA { return a > b ? a : b; });
      origin.inverse = Binade<Level>::of(peak).inverse();
    }
    const Level first = in_units<Norm>(load<Level>(x), origin.inverse);
    const V pivot = spread(first), inverse = spread(origin.inverse);
    const auto survey = [&](V value) DPREDUCE_LAMBDA {
      return Norm::survey(in_units<Norm>(value, inverse), pivot);
    };
    origin.level = Norm::level(sweep(survey, combine), first, T(count_));

    const Origin<V> origins = spread(origin);
    Compensated<V> terms = Compensated<V>();
    V sum{};
    in_batches([&](auto size, i64 at) DPREDUCE_LAMBDA {
      V values[decltype(size)::value];
      DPREDUCE_UNROLL
      for (int j = 0; j < decltype(size)::value; ++j) {
        values[j] = kept_value<Norm>(load<V>(x + at + j * pitch_), origins);
        if (AlongRow && j * sizeof(V) % 64 == 0) target::prefetch(ahead + at + j * pitch_);
      }
      if (Norm::kKeepingIsCostly && kept) {
        DPREDUCE_UNROLL
        for (int j = 0; j < decltype(size)::value; ++j) store(kept + at + j * pitch_, values[j]);
      }
      sum += pairwise<decltype(size)::value>(
          [&](int j) DPREDUCE_LAMBDA { return Norm::tally(values[j]); }, Plus{});
      terms.add(pairwise<decltype(size)::value>(
          [&](int j) DPREDUCE_LAMBDA { return Norm::term(values[j]); }, Plus{}));
    });
    if (tail_) {
      const V value = kept_value<Norm>(tail, origins);
      if (Norm::kKeepingIsCostly && kept) store_tail(kept, value);
      const auto real = lane_numbers<Bits<V>>() < tail_;
      terms.add(real ? Norm::term(value) : V{});
      sum += real ? Norm::tally(value) : V{};
    }
    return Norm::state(origin, gather(terms.total(), Plus{}), gather(sum, Plus{}), count_);
  }

  // Writes transform(vector, fetch) for each vector. fetch(term) is the part of a row-long array
  // of T that goes with it.
  template <class Transform>
  DPREDUCE_INLINE void map(const char* from, char* to, Transform transform) const {
    DPREDUCE_ROLLED
    for (int i = 0; i < whole_; ++i) {
      const auto fetch = [&](const char* term) DPREDUCE_LAMBDA {
        return AlongRow ? load<V>(term + i * sizeof(V)) : splat<V>(load<T>(term + i * sizeof(T)));
      };
      store(to + i * pitch_, transform(load<V>(from + i * pitch_), fetch));
    }
    if (!tail_) return;
    const auto fetch = [&](const char* term) DPREDUCE_LAMBDA { return load_tail(term, V{}); };
    store_tail(to, transform(load_tail(from, V{}), fetch));
  }

  static DPREDUCE_INLINE V spread(Level level) {
    if constexpr (AlongRow) {
      return splat<V>(level);
    } else {
      return level;
    }
  }

  static DPREDUCE_INLINE Origin<V> spread(const Origin<Level>& origin) {
    return {spread(origin.level), spread(origin.inverse)};
  }

 private:
  template <class Body>
  DPREDUCE_INLINE void in_batches(Body body) const {
    int i = 0;
    DPREDUCE_ROLLED
    for (; i + kBatch <= whole_; i += kBatch)
      body(std::integral_constant<int, kBatch>{}, i * pitch_);
    DPREDUCE_ROLLED
    for (; i < whole_; ++i) body(std::integral_constant<int, 1>{}, i * pitch_);
  }

  template <int Lanes = kWidth, class Combine>
  static DPREDUCE_INLINE Level gather(V lanes, Combine combine) {
    if constexpr (!AlongRow) {
      return lanes;
    } else if constexpr (Lanes == 1) {
      return lanes[0];
    } else {
      return gather<Lanes / 2>(combine(lanes, shuffle<detail::Swap<Lanes / 2>>(lanes, lanes)),
                               combine);
    }
  }

  DPREDUCE_INLINE V load_tail(const char* start, V padded) const {
    if (!tail_) return padded;
    T lanes[kWidth];
    store(reinterpret_cast<char*>(lanes), padded);
    DPREDUCE_ROLLED
    for (int l = 0; l < tail_; ++l) lanes[l] = load<T>(start + (whole_ * kWidth + l) * sizeof(T));
    return bit_cast<V>(lanes);
  }

  DPREDUCE_INLINE void store_tail(char* start, V value) const {
    T lanes[kWidth];
    store(reinterpret_cast<char*>(lanes), value);
    DPREDUCE_ROLLED
    for (int l = 0; l < tail_; ++l) store(start + (whole_ * kWidth + l) * sizeof(T), lanes[l]);
  }

  int count_, whole_, tail_;
  i64 pitch_;
};

}  // namespace dpreduce::simd
