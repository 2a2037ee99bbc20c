// Sends a call the short way if it is known. See dpreduce/_runtime/repeat.py.
#pragma once

#include "call_key.hpp"
#include "python_calls.hpp"
#include "replay.hpp"

namespace dpreduce {

// None if the replay declines.
inline nb::object replayed(nb::handle replay, const CallKey& seen) {
  if (nb::isinstance<Replay>(replay)) {
    return nb::inst_ptr<Replay>(replay)->run(seen.arrays(), seen.addresses());
  }
  return call(replay, seen.array_tuple(), seen.address_tuple());
}

// `options` is a context variable. A call that `known` cannot serve goes to `anew`, with its key,
// arrays and addresses, unless one of its arguments cannot be part of a key.
inline nb::object repeat(const nb::dict& known, const nb::dict& glances, nb::handle options,
                         nb::handle anew, nb::handle function, const nb::tuple& args,
                         const nb::dict& kwargs) {
  PyObject* current = nullptr;
  PyContextVar_Get(options.ptr(), nullptr, &current);
  const CallKey seen(function, checked(current), args, kwargs, glances);
  if (!seen.is_valid()) return call(anew, function, args, kwargs);
  const nb::object key = seen.key();
  // A reference of its own, as another thread may forget the call while it runs.
  const nb::object replay = nb::borrow(PyDict_GetItemWithError(known.ptr(), key.ptr()));
  if (PyErr_Occurred()) throw nb::python_error();
  if (replay.is_valid()) {
    if (nb::object result = replayed(replay, seen); !result.is_none()) return result;
  }
  return call(anew, function, args, kwargs, key, seen.array_tuple(), seen.address_tuple());
}

}  // namespace dpreduce
