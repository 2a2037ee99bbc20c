// What the host's and CUDA's calls take from Python, in forms that need no GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <dpreduce/loader.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace dpreduce {

namespace nb = nanobind;

inline std::string own(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// Takes over what a function of Python's C interface made, or raises its error.
inline nb::object checked(PyObject* made) {
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

// One address, or one shift, for each of a kernel's arrays.
struct Addresses {
  static constexpr int kMost = kMostArrays + 1;
  i64 values[kMost];
  int count = 0;

  Addresses() = default;
  explicit Addresses(nb::handle numbers) {
    for (const nb::handle number : numbers) add(nb::cast<i64>(number));
  }

  void add(i64 value) {
    if (count == kMost) throw std::invalid_argument("a kernel cannot take so many arrays");
    values[count++] = value;
  }
};

// As in dpreduce/_kernels/dispatch.py.
struct Pass {
  std::string work;
  i64 groups;
  bool light;
};

inline std::vector<Pass> passes_of(const nb::tuple& passes) {
  std::vector<Pass> copies;
  for (const nb::handle pass : passes) {
    copies.push_back(
        {own(nb::cast<nb::bytes>(pass[0])), nb::cast<i64>(pass[1]), nb::cast<bool>(pass[2])});
  }
  return copies;
}

}  // namespace dpreduce
