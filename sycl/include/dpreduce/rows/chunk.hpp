// One item's share of a chunk of a row, held in registers.
#pragma once

#include <dpreduce/item.hpp>
#include <dpreduce/ops/normalisers.hpp>
#include <dpreduce/rows/terms.hpp>

namespace dpreduce {

template <class T>
constexpr int kValuesInRegisters = (kFewRegisters ? 32 : 128) / sizeof(T);

// The members of a team take turns, by 16-byte lines if the row is dense and otherwise by elements.
template <class Norm, class Element>
class Chunk {
  using T = typename Norm::Value;
  using S = Stored<Element>;
  static constexpr int kLine = 16 / sizeof(S), kMost = kValuesInRegisters<T>;

 public:
  DPREDUCE_INLINE Chunk(u32 member, u32 members, u32 per_item, bool dense)
      : member_(member), members_(members), per_item_(per_item), dense_(dense) {}

  DPREDUCE_INLINE void select(i64 number, i64 length) {
    const u32 size = members_ * per_item_, turn = dense_ ? kLine : 1;
    const u32 turns = greater<i64>(lesser<i64>(length - number * size, size), 0) / turn;
    first_ = number * size + member_ * turn;
    count_ = ((turns + members_ - 1 - member_) >> __builtin_ctz(members_)) * turn;
  }

  DPREDUCE_INLINE void load(const char* row, i64 stride) {
    S stored[kMost];
    read<S>(stored, row + first_ * stride, stride);
    DPREDUCE_UNROLL
    for (int j = 0; j < kMost; ++j) values_[j] = decode<Element, T>(stored[j]);
  }

  // Leaves the values kept, relative to `level`.
  DPREDUCE_INLINE StateOf<Norm> summarise(T& level) {
    const T pivot = values_[0];
    T surveyed = Norm::survey(pivot, pivot);
    each_line([&](int from) DPREDUCE_LAMBDA {
      const auto survey = [&](int j) DPREDUCE_LAMBDA {
        return Norm::survey(j == 0 || from + j < count_ ? values_[from + j] : pivot, pivot);
      };
      const auto combine = [](T a, T b) DPREDUCE_LAMBDA { return Norm::combine(a, b); };
      surveyed = combine(surveyed, pairwise<kLine>(survey, combine));
    });
    level = count_ ? Norm::level(surveyed, pivot, T(count_)) : T(1);
    T terms = 0, kept = 0;
    each_line([&](int from) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (int j = from; j < from + kLine; ++j) values_[j] = Norm::keep(values_[j], level);
      const auto sum = [&](auto term) DPREDUCE_LAMBDA {
        return pairwise<kLine>(
            [&](int j) DPREDUCE_LAMBDA {
              return j == 0 || from + j < count_ ? term(values_[from + j]) : T(0);
            },
            Plus{});
      };
      terms += sum([](T value) DPREDUCE_LAMBDA { return Norm::term(value); });
      kept += sum([](T value) DPREDUCE_LAMBDA { return value; });
    });
    return count_ ? Norm::state(level, terms, kept, count_) : identity_of<Norm>();
  }

  DPREDUCE_INLINE void keep(T level) {
    DPREDUCE_UNROLL
    for (T& value : values_) value = Norm::keep(value, level);
  }

  DPREDUCE_INLINE void store(char* row, i64 stride, Affine<T> affine, Terms terms,
                             bool wide_terms) {
    each_line([&](int from) DPREDUCE_LAMBDA {
      T results[kLine];
      DPREDUCE_UNROLL
      for (int j = 0; j < kLine; ++j) results[j] = affine(values_[from + j]);
      if constexpr (Norm::kTakesTerms) {
        if (terms.present & Terms::kWeight) apply(results, terms.weight, from, wide_terms, Times{});
        if (terms.present & Terms::kBias) apply(results, terms.bias, from, wide_terms, Plus{});
      }
      S stored[kLine];
      DPREDUCE_UNROLL
      for (int j = 0; j < kLine; ++j) stored[j] = encode<Element>(results[j]);
      if (dense_) {
        using Words = Vec<u32, 4>;
        char* const address = row + (first_ + from * members_) * sizeof(S);
        *reinterpret_cast<Words*>(address) = bit_cast<Words>(stored);
        return;
      }
      DPREDUCE_UNROLL
      for (int j = 0; j < kLine; ++j) {
        if (from + j < count_)
          dpreduce::store(row + (first_ + (from + j) * members_) * stride, stored[j]);
      }
    });
  }

 private:
  template <class Body>
  DPREDUCE_INLINE void each_line(Body body) {
    DPREDUCE_UNROLL
    for (int from = 0; from < kMost; from += kLine) {
      if (from < count_) body(from);
    }
  }

  // This item's values from `from` on, of an array whose first one is at `address`.
  template <class Word, int N>
  DPREDUCE_INLINE void read(Word (&words)[N], const char* address, i64 stride, int from = 0) const {
    constexpr int kPerLoad = 16 / sizeof(Word);
    if (dense_) {
      Line<Word, kPerLoad> lines[N / kPerLoad] = {};
      DPREDUCE_UNROLL
      for (int j = 0; j < N; j += kPerLoad) {
        const u32 place = (from + j) / kLine * kLine * members_ + j % kLine;
        if (from + j < count_)
          lines[j / kPerLoad] = Line<Word, kPerLoad>::load(address + place * sizeof(Word));
      }
      DPREDUCE_UNROLL
      for (int j = 0; j < N; ++j) words[j] = lines[j / kPerLoad][j % kPerLoad];
    } else {
      address += from * members_ * stride;
      DPREDUCE_UNROLL
      for (int j = 0; j < N; ++j, address += members_ * stride) {
        words[j] = from + j < count_ ? dpreduce::load<Word>(address) : 0;
      }
    }
  }

  template <class Operation>
  DPREDUCE_INLINE void apply(T (&results)[kLine], const char* term, int from, bool wide,
                             Operation operation) const {
    const auto as = [&](auto element) DPREDUCE_LAMBDA {
      using Word = Stored<decltype(element)>;
      Word words[kLine];
      read(words, term + first_ * sizeof(Word), sizeof(Word), from);
      DPREDUCE_UNROLL
      for (int j = 0; j < kLine; ++j)
        results[j] = operation(results[j], decode<decltype(element), T>(words[j]));
    };
    sizeof(S) < sizeof(T) && wide ? as(T{}) : as(Element{});
  }

  T values_[kMost] = {};
  u32 member_, members_, per_item_;
  bool dense_;
  i64 first_ = 0;
  int count_ = 0;
};

}  // namespace dpreduce
