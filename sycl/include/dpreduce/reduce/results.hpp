// From a finished state to the output array.
#pragma once

#include <dpreduce/problem.hpp>

namespace dpreduce {

template <class Op, class V = typename Op::Value>
DPREDUCE_INLINE auto conclude(const StateOf<Op, V>& reduced, const Problem& problem) {
  if constexpr (kTakesInitial<Op>) {
    StateOf<Op, V> state = reduced;
    if (problem.output.has_initial) {
      const V initial[1] = {splat<V>(from_bits<typename Op::Value>(problem.output.initial_bits))};
      Op::absorb(state, initial, [](auto) DPREDUCE_LAMBDA { return Counter<V>{}; });
    }
    return Op::finish(state, problem.scaling);
  } else {
    return Op::finish(reduced, problem.scaling);
  }
}

// Where one number goes: `offset` bytes into the output, plus `unit` for each step of its result.
struct Destination {
  i64 offset, unit;
  Format format;
};

// Calls write(destination, value) for each scalar or vector that the state leaves in the output.
template <class Op, class V, class Write>
DPREDUCE_INLINE void each_output(const StateOf<Op, V>& state, const Problem& problem, Write write) {
  const Output& output = problem.output;
  if constexpr (kHasFields<Op>) {
    i64 plane = 0;
    Op::each_field(state, problem.scaling, [&](Field field, auto value) DPREDUCE_LAMBDA {
      if (!(output.fields >> int(field) & 1)) return;
      Format format = output.format;
      if constexpr (std::is_integral_v<Lane<decltype(value)>>) format = {Format::kSigned, 8, 0, 0};
      write(Destination{plane + output.origin * format.bytes, format.bytes, format}, value);
      plane += output.plane_length * format.bytes;
    });
  } else {
    auto result = conclude<Op, V>(state, problem);
    each_part(result, [&](auto value, int plane) DPREDUCE_LAMBDA {
      if (plane && !output.plane_length) return;
      write(Destination{plane * output.plane_length * output.format.bytes, 1, output.format},
            value);
    });
  }
}

// `step` is the result's, as the kept dimensions count.
template <class Op>
DPREDUCE_INLINE void write_result(char* out, i64 step, const StateOf<Op>& state,
                                  const Problem& problem) {
  if constexpr (kGenerated<Op>) {
    Op::write(out, step, state);
  } else if (problem.output.keeps_state) {
    store(out + step, state);
  } else {
    each_output<Op, typename Op::Value>(
        state, problem, [&](Destination to, auto value) DPREDUCE_LAMBDA {
          store_result(out + to.offset + step * to.unit, to.format, value);
        });
  }
}

}  // namespace dpreduce
