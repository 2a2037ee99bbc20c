// The little that the extension needs of NumPy's C interface.
#pragma once

#include "arguments.hpp"
// NumPy's headers must follow Python's.
#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION  // also that of 1.26
#include <numpy/ndarrayobject.h>

namespace dpreduce {

inline u64 address_of(nb::handle array) {
  if (!PyArray_Check(array.ptr())) throw nb::type_error("expected a NumPy array");
  return reinterpret_cast<u64>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())));
}

// Another library's array stays as it is.
inline nb::object scalar_if_0d(nb::object array) {
  if (!PyArray_Check(array.ptr())) return array;
  return checked(PyArray_Return(reinterpret_cast<PyArrayObject*>(array.release().ptr())));
}

}  // namespace dpreduce
