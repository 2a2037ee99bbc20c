// Giving up the GIL in a way that a daemon thread survives.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace dpreduce {

// For a call that may wait for the GIL. At exit, an older Python ends a daemon thread there by
// unwinding it, which would abort the process in C++ frames. Like 3.14, this parks it instead.
template <class Call>
auto parked_at_exit(const Call& call) {
#if defined(__GLIBCXX__)
  try {
    return call();
  } catch (abi::__forced_unwind&) {
    while (true) pause();
  }
#else
  return call();
#endif
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    parked_at_exit([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Runs Python's signal handlers, for a thread that has given up the GIL. True if one raised.
inline bool signal_raised() {
  return parked_at_exit([] {
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
  });
}

}  // namespace dpreduce
