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

// Other elements of the memory that `owner` keeps alive.
inline nb::object strided(nb::handle owner, u64 address, nb::handle dtype, const nb::tuple& shape,
                          const nb::tuple& strides, bool writable) {
  const size_t rank = shape.size();
  if (!PyArray_DescrCheck(dtype.ptr()) || rank > NPY_MAXDIMS || rank != strides.size()) {
    throw std::invalid_argument("expected a dtype, and one stride for each size");
  }
  npy_intp sizes[NPY_MAXDIMS], steps[NPY_MAXDIMS];
  for (size_t d = 0; d < rank; ++d) {
    sizes[d] = nb::cast<npy_intp>(shape[d]);
    steps[d] = nb::cast<npy_intp>(strides[d]);
  }
  // Both functions take over a reference.
  nb::object view = checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype.inc_ref().ptr()), rank, sizes, steps,
      reinterpret_cast<void*>(address), writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(view.ptr()), owner.inc_ref().ptr())) {
    throw nb::python_error();
  }
  return view;
}

// Another library's array stays as it is.
inline nb::object scalar_if_0d(nb::object array) {
  if (!PyArray_Check(array.ptr())) return array;
  return checked(PyArray_Return(reinterpret_cast<PyArrayObject*>(array.release().ptr())));
}

}  // namespace dpreduce
