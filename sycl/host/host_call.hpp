// Runs a bound kernel in the host's loops and threads.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <dpreduce/loader.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "arguments.hpp"
#include "catalog.hpp"
#include "gil.hpp"
#include "threads.hpp"

namespace dpreduce {

inline const catalog::Entry& require_loop(const char* name) {
  const catalog::Entry* const entry = catalog::find_loop(name);
  if (!entry) throw std::invalid_argument(std::string("this build has no loop ") + name);
  return *entry;
}

// Ready to run on any arrays with the layout that it was planned for.
class HostCall {
 public:
  // `code` keeps the machine code of the loader and of a generated operator's steps alive.
  HostCall(const char* loop, const nb::tuple& shifts, const nb::tuple& passes,
           const nb::bytes& table, std::uintptr_t loader, std::uintptr_t steps,
           const nb::bytes& words, nb::object code)
      : loop_(require_loop(loop).loop),
        shifts_(shifts),
        passes_(passes_of(passes)),
        table_(words_of(table)),
        words_(words_of(words)),
        loader_(reinterpret_cast<LoadRows*>(loader)),
        steps_(reinterpret_cast<const void*>(steps)),
        code_(std::move(code)) {}

  // It gives up the GIL, and raises what a signal handler does.
  void run(const Addresses& arrays, const char* scalars, std::uintptr_t partials,
           int thread_count) const {
    if (arrays.count != shifts_.count) throw std::invalid_argument("the count of arrays is wrong");
    char* all[Addresses::kMost + 3];
    int count = 0;
    for (; count < arrays.count; ++count) {
      all[count] = reinterpret_cast<char*>(arrays.values[count] + shifts_.values[count]);
    }
    all[count] = reinterpret_cast<char*>(partials);
    all[count + 1] = nullptr;
    all[count + 2] = reinterpret_cast<char*>(const_cast<i64*>(table_.data()));
    // To the loop, all that a loader reads is one input.
    char** pointers = all;
    HostInputs inputs;
    if (loader_ || steps_) {
      inputs.load_rows = loader_;
      inputs.steps = steps_;
      inputs.words = words_.data();
      inputs.scalars = scalars;
      std::copy(all, all + count - 1, inputs.arrays);
      pointers = all + count - 2;
      pointers[0] = reinterpret_cast<char*>(&inputs);
    }
    if (!run_passes(pointers, scalars, thread_count)) throw nb::python_error();
  }

 private:
  bool run_passes(char* const* pointers, const char* scalars, int thread_count) const {
    const WithoutGil released;
    return std::all_of(passes_.begin(), passes_.end(), [&](const Pass& pass) {
      const auto job = [&](i64 number) { loop_(pointers, scalars, pass.work.data(), number); };
      return threads::run(pass.groups, pass.light ? 1 : thread_count, std::cref(job),
                          signal_raised);
    });
  }

  static std::vector<i64> words_of(const nb::bytes& packed) {
    std::vector<i64> words(packed.size() / sizeof(i64));
    std::copy_n(packed.c_str(), packed.size(), reinterpret_cast<char*>(words.data()));
    return words;
  }

  catalog::Loop loop_;
  Addresses shifts_;
  std::vector<Pass> passes_;
  std::vector<i64> table_, words_;
  LoadRows* loader_;
  const void* steps_;
  nb::object code_;
};

}  // namespace dpreduce
