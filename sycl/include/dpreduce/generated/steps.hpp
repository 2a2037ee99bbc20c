// An operator whose code dpreduce/_kernels/generated writes at first use, for a CPU's kernels.
//
// The host cannot inline it, so each of its steps does a whole tile, and a kernel only says where
// things lie. That lets one kernel serve every operator. Each column has a state, and the states of
// `lanes` columns lie together in vectors. Samples and results lie in a loader's planes, as words.
// Counts are at least one, and a step may do junk up to the end of its last vector.
#pragma once

#include <dpreduce/simd/frame.hpp>

namespace dpreduce::generated {

constexpr int kMostStateBytes = 136;  // 16 doubles, and the count of a window
constexpr i64 kVectorBytes = 64;      // of the words of one row of lanes
constexpr i64 kMostVectorBytes = 16 * kMostStateBytes;
using Planes = char[simd::kMostPlanes * kPlanePitch];

// Each step is a name and its parameters. A pitch counts bytes from one row to the next, and a
// place or a step is what the generated code multiplies to find a result.
#define DPREDUCE_EACH_STEP(STEP)                                                                   \
  STEP(clear, char* states, i64 columns)                                                           \
  /* Adds the rows in their order. It leaves the lanes beyond the columns as they are. */          \
  STEP(absorb, char* states, const char* planes, i64 rows, i64 columns, i64 pitch)                 \
  /* The same from the loader's arrays, for whole vectors. It takes what the loader would. */      \
  STEP(stream, char* states, i64 position, i64 down, i64 rows, i64 columns)                        \
  /* Each row of the loader's, of at least one vector, becomes the state of one column. On the way \
     it takes a vector of states for each row, up to a whole number of `lanes` rows. */            \
  STEP(sweep, char* states, i64 position, i64 down, i64 rows, i64 length)                          \
  STEP(merge, char* states, const char* later, i64 columns)                                        \
  /* Copies the states of some columns, which may start at any lanes. */                           \
  STEP(move, char* states, const char* source, i64 first, i64 source_first, i64 columns)           \
  /* Every lane of one vector gets the merge of them all. */                                       \
  STEP(collapse, char* states)                                                                     \
  /* Finishes the states, and stores the results. */                                               \
  STEP(write, const char* states, char* out, i64 columns, i64 place, i64 step)                     \
  /* Each lane of one vector gets its last lane's state, and the totals of the earlier lanes. */   \
  STEP(spread, char* states, const char* totals)                                                   \
  /* Adds the rows, and gives a result after each. The states can then only go on or be early. */  \
  STEP(advance, char* states, const char* planes, char* results, i64 rows, i64 columns, i64 pitch, \
       i64 result_pitch)                                                                           \
  STEP(store, const char* results, char* out, i64 rows, i64 columns, i64 pitch, i64 place,         \
       i64 row_step, i64 step)                                                                     \
  /* Makes these samples neutral. */                                                               \
  STEP(blank, char* planes, i64 first, i64 end)                                                    \
  /* Like `advance`, but each result includes the suffix in the next slot, and the row's own slot  \
     keeps its sample. A vector's slots start `slot_pitch` bytes further on for each column. */    \
  STEP(slide, char* states, char* slots, const char* planes, char* results, i64 rows, i64 columns, \
       i64 pitch, i64 result_pitch, i64 slot_pitch)                                                \
  /* Turns the samples in one vector's slots into suffixes. */                                     \
  STEP(turn, char* slots, i64 rows)                                                                \
  /* Adds each row to the states that lie its place in bytes further on, unless that is -1. */     \
  STEP(scatter, char* states, const char* planes, const i64* places, i64 rows, i64 columns,        \
       i64 pitch)

#define DPREDUCE_EACH_FACT(FACT) \
  FACT(lanes)                    \
  FACT(state_bytes)              \
  FACT(sample_parts) FACT(result_parts) FACT(is_commutative) FACT(streams) FACT(sweeps)

#if defined(__SYCL_DEVICE_ONLY__)

#define DPREDUCE_STEP(name, ...) DPREDUCE_GENERATED void dpreduce_##name(const char*, __VA_ARGS__);
#define DPREDUCE_FACT(name) DPREDUCE_GENERATED __attribute__((const)) i64 dpreduce_##name();
DPREDUCE_EACH_STEP(DPREDUCE_STEP)
DPREDUCE_EACH_FACT(DPREDUCE_FACT)
#define DPREDUCE_CALL(name) dpreduce_##name
#define DPREDUCE_READ(name) dpreduce_##name()

#else

#define DPREDUCE_STEP(name, ...) void (*name)(const char*, __VA_ARGS__);
#define DPREDUCE_FACT(name) i64 name;
struct HostSteps {
  DPREDUCE_EACH_STEP(DPREDUCE_STEP)
  DPREDUCE_EACH_FACT(DPREDUCE_FACT)
};
#define DPREDUCE_READ(name) \
  static_cast<const HostSteps*>(reinterpret_cast<const HostInputs*>(inputs)->steps)->name
#define DPREDUCE_CALL DPREDUCE_READ

#endif
#undef DPREDUCE_STEP
#undef DPREDUCE_FACT

// It has a method for each step and each fact.
struct Steps {
  const char* inputs;

#define DPREDUCE_STEP(name, ...)                            \
  template <class... Arguments>                             \
  DPREDUCE_INLINE void name(Arguments... arguments) const { \
    DPREDUCE_CALL(name)(inputs, arguments...);              \
  }
#define DPREDUCE_FACT(name) \
  DPREDUCE_INLINE i64 name() const { return DPREDUCE_READ(name); }
  DPREDUCE_EACH_STEP(DPREDUCE_STEP)
  DPREDUCE_EACH_FACT(DPREDUCE_FACT)

  // So many columns, up to the end of their last vector.
  DPREDUCE_INLINE i64 padded(i64 columns) const { return (columns + lanes() - 1) & -lanes(); }
};

#undef DPREDUCE_STEP
#undef DPREDUCE_FACT
#undef DPREDUCE_CALL
#undef DPREDUCE_READ

// In each plane, makes `rows` rows of `columns` words from as many columns that lie `apart` words
// from each other.
template <class Word>
DPREDUCE_INLINE void transpose(char* to, i64 pitch, const char* from, i64 apart, i64 planes,
                               i64 rows, i64 columns) {
  constexpr i64 kSize = sizeof(Word);
  DPREDUCE_ROLLED
  for (i64 at = 0; at < planes * kPlanePitch; at += kPlanePitch) {
    const simd::Block block{from + at, kSize, apart * kSize, int(rows), int(columns)};
    simd::detail::gather_words<Word>(to + at, pitch * kSize, block);
  }
}

}  // namespace dpreduce::generated
