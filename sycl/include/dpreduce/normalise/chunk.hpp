// One item's share of a chunk of a row, held in registers.
#pragma once

#include <dpreduce/line.hpp>
#include <dpreduce/normalise/terms.hpp>
#include <dpreduce/ops/normalisers.hpp>
#include <dpreduce/registers.hpp>
#include <dpreduce/sub_group.hpp>

namespace dpreduce {

// The members of a team take turns: by 16-byte lines if the row is dense, or else by elements.
// Every slot is computed, whether or not it holds a value: a branch for each would keep the
// loads from being issued together.
template <class Norm, class Element, bool Dense, int Slots>
class Chunk {
  using T = typename Norm::Value;
  using S = Stored<Element>;
  static constexpr int kTurn = Dense ? 16 / sizeof(S) : 1, kTurns = Slots / kTurn;

 public:
  DPREDUCE_INLINE Chunk(Team team, u32 member, u32 per_item)
      : members_(team.size), member_(member), per_item_(per_item), sharers_(team.in_sub_group()) {}

  template <bool Last>
  DPREDUCE_INLINE void load(const char* row, i64 stride, i64 number, i64 length) {
    const u32 size = members_ * per_item_;
    const u32 turns = greater<i64>(lesser<i64>(length - number * size, size), 0) / u64{kTurn};
    first_ = number * size + member_ * kTurn;
    turns_ = (turns + members_ - 1 - member_) >> __builtin_ctz(members_);
    const i64 step = Dense ? sizeof(S) : stride;
    read<Element, Last && Dense>(row + first_ * step, step,
                                 [](T& slot, T value) DPREDUCE_LAMBDA { slot = value; });
    // The members in one sub-group share a level, and take their first one's first value as pivot.
    const u32 rank = member_ & (sharers_.size - 1);
    const char* const pivot = row + (first_ - rank * kTurn) * step;
    pivot_ = member_ - rank < turns ? decode<Element, T>(dpreduce::load<S>(pivot)) : 0;
  }

  // The state of these members' values, which are left kept relative to `origin`. The whole
  // sub-group must call it.
  DPREDUCE_INLINE StateOf<Norm> summarise(Origin<T>& origin) {
    if constexpr (Norm::kScales) {
      const auto larger = [](T a, T b) DPREDUCE_LAMBDA { return target::better<true>(a, b); };
      T peak =
          pairwise<Slots>([&](int j) DPREDUCE_LAMBDA { return magnitude(values_[j]); }, larger);
      each_exchange(sharers_,
                    [&](auto partner) DPREDUCE_LAMBDA { peak = larger(peak, partner(peak)); });
      origin.inverse = Binade<T>::of(peak).inverse();
    }
    const T pivot = in_units<Norm>(pivot_, origin.inverse);
    const auto combine = [](T a, T b) DPREDUCE_LAMBDA { return Norm::combine(a, b); };
    const auto survey = [&](T x) DPREDUCE_LAMBDA {
      return Norm::survey(in_units<Norm>(x, origin.inverse), pivot);
    };
    T surveyed = fold(survey, combine, survey(pivot_));
    u32 count = turns_ * kTurn;
    each_exchange(sharers_, [&](auto partner) DPREDUCE_LAMBDA {
      surveyed = combine(surveyed, partner(surveyed));
      count += partner(count);
    });
    origin.level = Norm::level(surveyed, pivot, T(greater(count, 1u)));
    keep(origin);
    T terms = fold([](T kept) DPREDUCE_LAMBDA { return Norm::term(kept); }, Plus{}, 0);
    T sum = fold([](T kept) DPREDUCE_LAMBDA { return Norm::tally(kept); }, Plus{}, 0);
    each_exchange(sharers_, [&](auto partner) DPREDUCE_LAMBDA {
      terms += partner(terms);
      if constexpr (Norm::kTallies) sum += partner(sum);
    });
    return count ? Norm::state(origin, terms, sum, count) : identity_of<Norm>();
  }

  DPREDUCE_INLINE void keep(Origin<T> origin) {
    DPREDUCE_UNROLL
    for (T& value : values_) value = kept_value<Norm>(value, origin);
  }

  DPREDUCE_INLINE void store(char* row, i64 stride, Affine<T> affine, Terms terms,
                             bool wide_terms) {
    DPREDUCE_UNROLL
    for (T& value : values_) value = affine(value);
    if constexpr (Norm::kTakesTerms) {
      if (terms.present & Terms::kWeight) apply(terms.weight, wide_terms, Times{});
      if (terms.present & Terms::kBias) apply(terms.bias, wide_terms, Plus{});
    }
    const i64 step = Dense ? sizeof(S) : stride;
    char* address = row + first_ * step;
    DPREDUCE_UNROLL
    for (int t = 0; t < kTurns; ++t, address += members_ * kTurn * step) {
      Vec<S, kTurn> stored;
      if constexpr (Dense) {
        DPREDUCE_UNROLL
        for (int j = 0; j < kTurn; ++j) stored[j] = encode<Element>(values_[t * kTurn + j]);
      } else {
        stored = encode<Element>(values_[t]);
      }
      using Words = std::conditional_t<Dense, Vec<u32, 4>, S>;
      if (t < turns_) *reinterpret_cast<Words*>(address) = bit_cast<Words>(stored);
    }
  }

 private:
  template <class Map, class Combine>
  DPREDUCE_INLINE T fold(Map map, Combine combine, T neutral) const {
    const auto turn = [&](int t) DPREDUCE_LAMBDA {
      const auto mapped = [&](int j) DPREDUCE_LAMBDA { return map(values_[t * kTurn + j]); };
      const T folded = pairwise<kTurn>(mapped, combine);
      return t < turns_ ? folded : neutral;
    };
    return pairwise<kTurns>(turn, combine);
  }

  // Calls use(slot, value) with this item's values of an array; its first is at `address`.
  template <class From, bool Last = false, class Use>
  DPREDUCE_INLINE void read(const char* address, i64 step, Use use) {
    using Word = Stored<From>;
    constexpr int kPerLoad = Dense ? 16 / sizeof(Word) : 1;
    DPREDUCE_UNROLL
    for (int t = 0; t < kTurns; ++t, address += members_ * kTurn * step) {
      DPREDUCE_UNROLL
      for (int part = 0; part < kTurn; part += kPerLoad) {
        Line<Word, kPerLoad> line{};
        if (t < turns_) line = line.template load<Last>(address + part * sizeof(Word));
        DPREDUCE_UNROLL
        for (int j = 0; j < kPerLoad; ++j)
          use(values_[t * kTurn + part + j], decode<From, T>(line[j]));
      }
    }
  }

  template <class Operation>
  DPREDUCE_INLINE void apply(const char* term, bool wide, Operation operation) {
    const auto use = [&](T& slot, T value) DPREDUCE_LAMBDA { slot = operation(slot, value); };
    if (sizeof(S) < sizeof(T) && wide) {
      read<T>(term + first_ * sizeof(T), sizeof(T), use);
    } else {
      read<Element>(term + first_ * sizeof(S), sizeof(S), use);
    }
  }

  T values_[Slots] = {}, pivot_ = 0;
  u32 members_, member_, per_item_;
  Team sharers_;
  i64 first_ = 0;
  int turns_ = 0;
};

}  // namespace dpreduce
