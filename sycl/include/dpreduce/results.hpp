// From a finished state to the output array.
#pragma once

#include <dpreduce/problem.hpp>

namespace dpreduce {

template <class Op, class V = typename Op::Value>
DPREDUCE_INLINE auto conclude(StateOf<Op, V> state, const Problem& problem) {
  if constexpr (kTakesInitial<Op>) {
    if (problem.output.has_initial) {
      const auto part = [&](int i) DPREDUCE_LAMBDA {
        return splat<V>(from_bits<typename Op::Value>(problem.output.initial_bits[i]));
      };
      const SampleOf<Op, V> initial[1] = {
          sample_of<SampleOf<Op, V>>(Complex<V>{part(0), part(1)}, Complex<V>{splat<V>(1), V{}})};
      Op::absorb(state, initial, [](auto) DPREDUCE_LAMBDA { return Counter<V>{}; });
    }
  }
  return Op::finish(state, problem.scaling);
}

// Calls write(offset) if this part of a Result is wanted, with its bytes from the first part.
template <class Result, class Write>
DPREDUCE_INLINE void place_part(int part, const Output& output, Write write) {
  constexpr int kPerValue = PartsOf<Result>::kComplex ? 2 : 1;
  const bool weight = part >= kPerValue;
  if (weight && !output.weights_offset) return;
  write(part % kPerValue * output.format.bytes + (weight ? output.weights_offset : 0));
}

template <class Op>
DPREDUCE_INLINE void write_result(char* address, const StateOf<Op>& state, const Problem& problem) {
  auto result = conclude<Op>(state, problem);
  each_part(result, [&](auto value, int part) DPREDUCE_LAMBDA {
    place_part<decltype(result)>(part, problem.output, [&](i64 offset) DPREDUCE_LAMBDA {
      store_result(address + offset, problem.output.format, value);
    });
  });
}

}  // namespace dpreduce
