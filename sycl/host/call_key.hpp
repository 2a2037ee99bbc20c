// Tells calls apart by everything but their arrays' data, more quickly than Python could.
#pragma once

#include <cstring>

#include "numpy_api.hpp"

namespace dpreduce {

class CallKey {
 public:
  static constexpr i64 kAlignment = 32;  // the most that any plan depends on

  // (key, arrays, addresses), or None if an argument cannot be part of a key. `glances` has the
  // further types that can: None for a constant, or a function that gives (layout, address).
  static nb::object of(nb::handle function, nb::handle options, const nb::tuple& args,
                       const nb::dict& kwargs, const nb::dict& glances) {
    CallKey key(glances);
    key.add_object(function);
    key.add_object(options);
    for (const nb::handle value : args) key.add_argument(value);
    key.add_word(args.size());
    for (const auto [name, value] : kwargs) {
      key.add_object(name);
      key.add_argument(value);
    }
    return key.is_valid_ ? key.finished() : nb::none();
  }

 private:
  static constexpr int kMostWords = 192, kMostObjects = 32, kMostArrays = 8;

  explicit CallKey(const nb::dict& glances) : glances_(glances) {}

  void add_word(i64 word) {
    is_valid_ &= word_count_ < kMostWords;
    if (is_valid_) words_[word_count_++] = word;
  }

  void add_object(nb::handle object) {
    is_valid_ &= object_count_ < kMostObjects;
    if (is_valid_) objects_[object_count_++] = nb::borrow(object);
  }

  void add_argument(nb::handle value) {
    if (PyArray_CheckExact(value.ptr())) return add_numpy(value);
    const nb::handle glance = PyDict_GetItem(glances_.ptr(), value.type().ptr());
    if (!glance.is_valid() || glance.is_none()) return add_constant(value.ptr(), glance.is_valid());
    const nb::object seen = glance(value);
    if (seen.is_none()) {
      is_valid_ = false;
      return;
    }
    add_object(nb::object(seen[0]));
    add_array(value, nb::cast<u64>(seen[1]));
  }

  void add_numpy(nb::handle value) {
    auto* const array = reinterpret_cast<PyArrayObject*>(value.ptr());
    add_array(value, address_of(value));
    add_object(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
    add_word(2 * PyArray_NDIM(array) + PyArray_ISWRITEABLE(array));
    for (int d = 0; d < PyArray_NDIM(array); ++d) {
      add_word(PyArray_DIM(array, d));
      add_word(PyArray_STRIDE(array, d));
    }
  }

  // The key also says which arrays start at one address, as those of a call in place do, and which
  // are one object, whose roles a replay cannot tell apart.
  void add_array(nb::handle array, u64 address) {
    const i64 twin = std::find(addresses_, addresses_ + array_count_, address) - addresses_;
    const auto is_same = [&](nb::handle other) { return other.is(array); };
    const i64 same = std::find_if(arrays_, arrays_ + array_count_, is_same) - arrays_;
    add_word(reinterpret_cast<i64>(array.type().ptr()));
    add_word((same * (kMostArrays + 1) + twin) * kAlignment + address % kAlignment);
    is_valid_ &= address && array_count_ < kMostArrays;
    if (!is_valid_) return;
    arrays_[array_count_] = array;
    addresses_[array_count_++] = address;
  }

  // With its type, and a float by its bits: 1, 1.0 and True are equal, and so are 0.0 and -0.0.
  void add_constant(PyObject* value, bool is_listed = false) {
    add_word(reinterpret_cast<i64>(Py_TYPE(value)));
    if (!is_valid_ || value == Py_None) return;
    if (PyLong_CheckExact(value) || PyBool_Check(value)) {
      int overflow;
      add_word(PyLong_AsLongLongAndOverflow(value, &overflow));
      is_valid_ &= !overflow;
    } else if (PyFloat_CheckExact(value)) {
      const double number = PyFloat_AS_DOUBLE(value);
      i64 bits;
      std::memcpy(&bits, &number, sizeof bits);
      add_word(bits);
    } else if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {
      add_word(PySequence_Fast_GET_SIZE(value));
      for (Py_ssize_t i = 0; is_valid_ && i < PySequence_Fast_GET_SIZE(value); ++i) {
        add_constant(PySequence_Fast_GET_ITEM(value, i));
      }
    } else {
      is_valid_ &= is_listed || PyUnicode_CheckExact(value) || PyType_CheckExact(value) ||
                   PyFunction_Check(value) || PyArray_DescrCheck(value) ||
                   PyArray_IsScalar(value, Integer) || PyArray_IsScalar(value, Bool);
      add_object(value);
    }
  }

  nb::object finished() const {
    const nb::bytes words(words_, word_count_ * sizeof(i64));
    return nb::make_tuple(
        tuple_of(object_count_ + 1, [&](int i) { return i ? objects_[i - 1] : nb::object(words); }),
        tuple_of(array_count_, [&](int i) { return nb::borrow(arrays_[i]); }),
        tuple_of(array_count_, [&](int i) { return nb::int_(addresses_[i]); }));
  }

  template <class Item>
  static nb::object tuple_of(int count, Item item) {
    nb::object tuple = checked(PyTuple_New(count));
    for (int i = 0; i < count; ++i) PyTuple_SET_ITEM(tuple.ptr(), i, item(i).release().ptr());
    return tuple;
  }

  const nb::dict& glances_;
  bool is_valid_ = true;
  int word_count_ = 0, object_count_ = 0, array_count_ = 0;
  i64 words_[kMostWords];
  u64 addresses_[kMostArrays];  // an Intel GPU's have the top bit set
  nb::object objects_[kMostObjects];
  nb::handle arrays_[kMostArrays];
};

}  // namespace dpreduce
