// Repeats a plain reduction of a NumPy array without going back to Python.
#pragma once

#include "host_call.hpp"
// NumPy's headers must follow Python's.
#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION  // also that of 1.26
#include <numpy/ndarrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

namespace dpreduce {

inline PyArrayObject* as_array(nb::handle object) {
  if (!PyArray_Check(object.ptr())) throw nb::type_error("expected a NumPy array");
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

inline std::uintptr_t address(PyArrayObject* array) {
  return reinterpret_cast<std::uintptr_t>(PyArray_DATA(array));
}

inline nb::object checked(PyObject* created) {
  if (!created) throw nb::python_error();
  return nb::steal(created);
}

// A host call together with the allocation of its result and scratch.
class NumpyCall {
 public:
  explicit NumpyCall(nb::handle fields)
      : owner_(fields[0]),
        call_(nb::cast<const HostCall&>(owner_)),
        dtype_(fields[2]),
        partial_bytes_(nb::cast<npy_intp>(fields[3])),
        thread_count_(fields[4]) {
    for (const nb::handle size : fields[1]) shape_.push_back(nb::cast<npy_intp>(size));
  }

  nb::object run(PyArrayObject* source) const {
    // PyArray_Empty and PyArray_Return each take over a reference.
    auto* const dtype = reinterpret_cast<PyArray_Descr*>(dtype_.inc_ref().ptr());
    nb::object result = checked(PyArray_Empty(shape_.size(), shape_.data(), dtype, 0));
    const nb::object scratch =
        partial_bytes_ ? checked(PyArray_SimpleNew(1, &partial_bytes_, NPY_UINT8)) : result;
    const int thread_count =
        thread_count_.is_none() ? 1 : nb::cast<int>(parked_at_exit(thread_count_));
    const std::uintptr_t in = address(source), out = address(as_array(result));
    const std::uintptr_t partials = address(as_array(scratch));
    {
      const WithoutGil released;
      call_.run(in, in, in, out, partials, thread_count);
    }
    return checked(PyArray_Return(as_array(result.release())));
  }

 private:
  nb::object owner_;
  const HostCall& call_;
  std::vector<npy_intp> shape_;
  nb::object dtype_;
  npy_intp partial_bytes_;
  nb::object thread_count_;
};

// A cache of those, by the array's type and layout and by the other arguments. The GIL guards it.
class NumpyCalls {
 public:
  explicit NumpyCalls(nb::callable prepare) : prepare_(std::move(prepare)) {}

  // None if the call is not a plain one.
  nb::object run(nb::handle array, const nb::tuple& arguments) {
    PyArrayObject* const source = as_array(array);
    std::shared_ptr<const Entry>& slot = slots_[hash(source, arguments) >> (64 - kSlotsLog2)];
    // A copy, as another thread can take the slot while this one runs.
    std::shared_ptr<const Entry> entry = slot;
    if (!entry || !entry->serves(source, arguments)) {
      const nb::object prepared = parked_at_exit([&] { return prepare_(array, *arguments); });
      entry = std::make_shared<Entry>(source, arguments, prepared);
      slot = entry;
    }
    return entry->call ? entry->call->run(source) : nb::none();
  }

  void clear() { slots_.fill(nullptr); }

 private:
  static constexpr int kSlotsLog2 = 10;

  struct Entry {
    nb::object dtype, arguments;
    std::vector<npy_intp> shape, strides;
    std::optional<NumpyCall> call;

    Entry(PyArrayObject* array, const nb::tuple& arguments, nb::handle prepared)
        : dtype(nb::borrow(dtype_of(array))),
          arguments(arguments),
          shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)),
          strides(PyArray_STRIDES(array), PyArray_STRIDES(array) + PyArray_NDIM(array)) {
      if (!prepared.is_none()) call.emplace(prepared);
    }

    bool serves(PyArrayObject* array, const nb::tuple& given) const {
      return static_cast<int>(shape.size()) == PyArray_NDIM(array) &&
             std::equal(shape.begin(), shape.end(), PyArray_DIMS(array)) &&
             std::equal(strides.begin(), strides.end(), PyArray_STRIDES(array)) &&
             dtype.equal(dtype_of(array)) && arguments.equal(given);
    }
  };

  static nb::handle dtype_of(PyArrayObject* array) {
    return reinterpret_cast<PyObject*>(PyArray_DESCR(array));
  }

  static u64 hash(PyArrayObject* array, const nb::tuple& arguments) {
    u64 mixed = 0;
    const auto mix = [&](u64 word) { mixed = (mixed ^ mixed >> 32 ^ word) * 0x9e3779b97f4a7c15; };
    mix(nb::hash(arguments));
    mix(PyArray_TYPE(array));
    for (int i = 0; i < PyArray_NDIM(array); ++i) {
      mix(PyArray_DIM(array, i));
      mix(PyArray_STRIDE(array, i));
    }
    return mixed;
  }

  nb::callable prepare_;
  std::array<std::shared_ptr<const Entry>, 1 << kSlotsLog2> slots_;
};

}  // namespace dpreduce
