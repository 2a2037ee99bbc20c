// Repeats a call on NumPy arrays without going back to Python.
#pragma once

#include "gil.hpp"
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

// A call's input, its mask and its out=. The last two may be null.
using NumpyArrays = std::array<PyArrayObject*, 3>;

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

  nb::object run(const NumpyArrays& arrays) const {
    const auto [source, mask, out] = arrays;
    nb::object result = out ? nb::borrow(reinterpret_cast<PyObject*>(out)) : empty();
    const nb::object scratch =
        partial_bytes_ ? checked(PyArray_SimpleNew(1, &partial_bytes_, NPY_UINT8)) : result;
    const int thread_count =
        thread_count_.is_none() ? 1 : nb::cast<int>(parked_at_exit(thread_count_));
    Addresses addresses;
    for (PyArrayObject* array : {source, mask, as_array(result)}) {
      if (array) addresses.add(address(array));
    }
    call_.run(addresses, nullptr, address(as_array(scratch)), thread_count);
    return out ? result : checked(PyArray_Return(as_array(result.release())));
  }

 private:
  // PyArray_Empty takes over a reference, as PyArray_Return does.
  nb::object empty() const {
    auto* const dtype = reinterpret_cast<PyArray_Descr*>(dtype_.inc_ref().ptr());
    return checked(PyArray_Empty(shape_.size(), shape_.data(), dtype, 0));
  }

  nb::object owner_;
  const HostCall& call_;
  std::vector<npy_intp> shape_;
  nb::object dtype_;
  npy_intp partial_bytes_;
  nb::object thread_count_;
};

// An array, less its data.
class NumpyLayout {
 public:
  NumpyLayout(PyArrayObject* array) {
    if (!array) return;
    dtype_ = nb::borrow(dtype_of(array));
    shape_.assign(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
    strides_.assign(PyArray_STRIDES(array), PyArray_STRIDES(array) + PyArray_NDIM(array));
  }

  bool fits(PyArrayObject* array) const {
    if (!array || !dtype_.is_valid()) return !array && !dtype_.is_valid();
    return static_cast<int>(shape_.size()) == PyArray_NDIM(array) &&
           std::equal(shape_.begin(), shape_.end(), PyArray_DIMS(array)) &&
           std::equal(strides_.begin(), strides_.end(), PyArray_STRIDES(array)) &&
           (dtype_.is(dtype_of(array)) || dtype_.equal(dtype_of(array)));
  }

 private:
  static nb::handle dtype_of(PyArrayObject* array) {
    return reinterpret_cast<PyObject*>(PyArray_DESCR(array));
  }

  nb::object dtype_;
  std::vector<npy_intp> shape_, strides_;
};

// A cache of calls, by the arrays' types and layouts and by the other arguments. The GIL guards it.
class NumpyCalls {
 public:
  explicit NumpyCalls(nb::callable prepare) : prepare_(std::move(prepare)) {}

  // None if the call has to go the usual way, which also reports any error.
  nb::object run(nb::handle array, nb::handle where, nb::handle out, const nb::tuple& arguments) {
    const NumpyArrays arrays{exact_array(array), exact_array(where), exact_array(out)};
    const auto [source, mask, target] = arrays;
    if (!source || (!mask && where.ptr() != Py_True) || (!target && !out.is_none()))
      return nb::none();
    if (target &&
        (!PyArray_ISWRITEABLE(target) || overlap(target, source) || overlap(target, mask))) {
      return nb::none();
    }
    std::shared_ptr<const Entry>& slot = slots_[hash(arrays, arguments) >> (64 - kSlotsLog2)];
    // A copy, as another thread can take the slot while this one runs.
    std::shared_ptr<const Entry> entry = slot;
    if (!entry || !entry->serves(arrays, arguments)) {
      const nb::object prepared =
          parked_at_exit([&] { return prepare_(array, where, out, arguments); });
      entry = std::make_shared<Entry>(arrays, arguments, prepared);
      slot = entry;
    }
    return entry->call ? entry->call->run(arrays) : nb::none();
  }

  void clear() { slots_.fill(nullptr); }

 private:
  static constexpr int kSlotsLog2 = 10;

  struct Entry {
    NumpyLayout source, mask, out;
    nb::object arguments;
    std::optional<NumpyCall> call;

    Entry(const NumpyArrays& arrays, const nb::tuple& arguments, nb::handle prepared)
        : source(arrays[0]), mask(arrays[1]), out(arrays[2]), arguments(arguments) {
      if (!prepared.is_none()) call.emplace(prepared);
    }

    bool serves(const NumpyArrays& arrays, const nb::tuple& given) const {
      return source.fits(arrays[0]) && mask.fits(arrays[1]) && out.fits(arrays[2]) &&
             arguments.equal(given);
    }
  };

  static PyArrayObject* exact_array(nb::handle object) {
    return PyArray_CheckExact(object.ptr()) ? as_array(object) : nullptr;
  }

  static std::pair<std::uintptr_t, std::uintptr_t> extent(PyArrayObject* array) {
    std::uintptr_t low = address(array), high = low + PyArray_ITEMSIZE(array);
    for (int i = 0; i < PyArray_NDIM(array); ++i) {
      const npy_intp span = (PyArray_DIM(array, i) - 1) * PyArray_STRIDE(array, i);
      (span < 0 ? low : high) += span;
    }
    return {low, high};
  }

  static bool overlap(PyArrayObject* first, PyArrayObject* second) {
    if (!second) return false;
    const auto own = extent(first), other = extent(second);
    return own.first < other.second && other.first < own.second;
  }

  static u64 hash(const NumpyArrays& arrays, const nb::tuple& arguments) {
    u64 mixed = 0;
    const auto mix = [&](u64 word) { mixed = (mixed ^ mixed >> 32 ^ word) * 0x9e3779b97f4a7c15; };
    mix(nb::hash(arguments));
    for (PyArrayObject* array : arrays) {
      mix(array ? PyArray_TYPE(array) : -1);
      for (int i = 0; array && i < PyArray_NDIM(array); ++i) {
        mix(PyArray_DIM(array, i));
        mix(PyArray_STRIDE(array, i));
      }
    }
    return mixed;
  }

  nb::callable prepare_;
  std::array<std::shared_ptr<const Entry>, 1 << kSlotsLog2> slots_;
};

}  // namespace dpreduce
