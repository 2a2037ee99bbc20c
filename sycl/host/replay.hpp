// Makes a call again from its arrays' addresses. In Python, this loop would take longer than a
// small reduction. dpreduce/_runtime/replay.py decides which calls it can serve.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "cuda_call.hpp"
#include "gil.hpp"
#include "host_call.hpp"
#include "numpy_api.hpp"
#include "python_calls.hpp"

namespace dpreduce {

class Replay {
 public:
  static constexpr int kMostNew = 16;

  // A call returns its argument at `out`, or else its first `results` new arrays through `gather`.
  Replay(const nb::list& allocators, const nb::list& launches, nb::handle out, int results,
         nb::object gather)
      : results_(results), gather_(std::move(gather)) {
    if (allocators.size() > kMostNew) throw std::invalid_argument("too many new arrays");
    for (const nb::handle pair : allocators) allocators_.emplace_back(pair[0], pair[1]);
    for (const nb::handle fields : launches) launches_.emplace_back(fields);
    if (!out.is_none()) out_ = nb::cast<int>(out);
  }

  // None sends the call the usual way. Nothing has then been launched.
  nb::object run(const nb::handle* arrays, const u64* given) const {
    nb::object fresh[kMostNew];
    u64 addresses[kMostNew];
    int count = 0;
    for (const auto& [allocate, address_of] : allocators_) {
      nb::object& array = fresh[count] = nb::steal(call_or_null(allocate));
      if (!array.is_valid()) return declined_for_memory();
      addresses[count++] = nb::cast<u64>(call(address_of, array));
    }
    for (const Launch& launch : launches_) {
      Addresses operands;
      for (const int place : launch.places) {
        operands.add(place < 0 ? addresses[count + place] : given[place]);
      }
      if (!launch.run(operands)) return nb::none();
    }
    if (out_) return nb::borrow(arrays[*out_]);
    for (int i = 0; i < results_; ++i) fresh[i] = scalar_if_0d(std::move(fresh[i]));
    if (gather_.is_none()) return fresh[0];
    PyObject* results[kMostNew];
    for (int i = 0; i < results_; ++i) results[i] = fresh[i].ptr();
    return checked(vectorcall(gather_, results, results_));
  }

  nb::object run_on_tuples(const nb::tuple& arrays, const nb::tuple& addresses) const {
    std::vector<nb::handle> objects;
    std::vector<u64> numbers;
    for (const nb::handle array : arrays) objects.push_back(array);
    for (const nb::handle address : addresses) numbers.push_back(nb::cast<u64>(address));
    return run(objects.data(), numbers.data());
  }

 private:
  // As in dpreduce/_backends/__init__.py, followed by the places of its arrays and its scalars.
  struct Launch {
    nb::object target, thread_count, stream, scalars;
    const HostCall* on_host = nullptr;
    const cuda::Call* on_gpu = nullptr;
    npy_intp partial_bytes;
    int null_pointers;
    std::vector<int> places;  // a negative one counts back from the last new array

    explicit Launch(nb::handle fields)
        : target(fields[0]),
          thread_count(fields[2]),
          stream(fields[3]),
          scalars(nb::cast<nb::bytes>(fields[6])),
          partial_bytes(nb::cast<npy_intp>(fields[1])),
          null_pointers(nb::cast<int>(fields[4])) {
      if (nb::isinstance<HostCall>(target)) on_host = nb::cast<const HostCall*>(target);
      if (nb::isinstance<cuda::Call>(target)) on_gpu = nb::cast<const cuda::Call*>(target);
      for (const nb::handle place : fields[5]) places.push_back(nb::cast<int>(place));
    }

    bool run(const Addresses& operands) const {
      if (on_gpu) return run_on_gpu(operands);
      if (!on_host) {
        nb::list numbers;
        for (int i = 0; i < operands.count; ++i) numbers.append(operands.values[i]);
        return nb::cast<bool>(call(target, numbers, scalars));
      }
      nb::object partials;
      if (partial_bytes) partials = checked(PyArray_SimpleNew(1, &partial_bytes, NPY_UINT8));
      on_host->run(operands, PyBytes_AS_STRING(scalars.ptr()),
                   partial_bytes ? address_of(partials) : 0,
                   thread_count.is_none() ? 1 : nb::cast<int>(call(thread_count)));
      return true;
    }

    // A graph has to keep its kernel alive, which the usual way sees to.
    bool run_on_gpu(const Addresses& operands) const {
      const auto current = nb::cast<cuda::Handle>(call(stream));
      Addresses nulls;
      for (int i = 0; i < null_pointers; ++i) nulls.add(0);
      const std::string_view values(PyBytes_AS_STRING(scalars.ptr()),
                                    PyBytes_GET_SIZE(scalars.ptr()));
      const WithoutGil released;
      return !on_gpu->run(current, operands, nulls, values, false);
    }
  };

  // Each library has its own error for that, which the usual way translates.
  static nb::object declined_for_memory() {
    if (!PyErr_ExceptionMatches(PyExc_MemoryError) && !PyErr_ExceptionMatches(PyExc_RuntimeError)) {
      throw nb::python_error();
    }
    PyErr_Clear();
    return nb::none();
  }

  std::vector<std::pair<nb::object, nb::object>> allocators_;
  std::vector<Launch> launches_;
  std::optional<int> out_;
  int results_;
  nb::object gather_;
};

}  // namespace dpreduce
