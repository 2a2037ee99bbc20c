// Tells calls apart by everything but their arrays' data, more quickly than Python could.
#pragma once

#include <cstring>

#include "dlpack.hpp"
#include "numpy_api.hpp"
#include "python_calls.hpp"

namespace dpreduce {

class CallKey {
 public:
  static constexpr i64 kAlignment = 32;  // the most that any plan depends on

  // `glances` has the further types that can be part of a key: None for a constant, a
  // dlpack::Glance, or a function that gives (layout, address).
  CallKey(nb::handle function, nb::handle options, const nb::tuple& args, const nb::dict& kwargs,
          const nb::dict& glances)
      : glances_(glances) {
    add_object(function);
    add_object(options);
    for (const nb::handle value : args) add_argument(value);
    add_word(args.size());
    for (const auto [name, value] : kwargs) {
      add_object(name);
      add_argument(value);
    }
  }

  bool is_valid() const { return is_valid_; }
  const nb::handle* arrays() const { return arrays_; }
  const u64* addresses() const { return addresses_; }

  nb::object key() const {
    const nb::bytes words(words_, word_count_ * sizeof(i64));
    return tuple_of(object_count_ + 1,
                    [&](int i) { return i ? objects_[i - 1] : nb::object(words); });
  }

  nb::object array_tuple() const {
    return tuple_of(array_count_, [&](int i) { return nb::borrow(arrays_[i]); });
  }

  nb::object address_tuple() const {
    return tuple_of(array_count_, [&](int i) { return nb::int_(addresses_[i]); });
  }

 private:
  static constexpr int kMostWords = 192, kMostObjects = 32, kMostArrays = 8;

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
    if (PyTuple_CheckExact(value.ptr())) return add_tuple(nb::borrow<nb::tuple>(value));
    const nb::handle glance = PyDict_GetItem(glances_.ptr(), value.type().ptr());
    if (!glance.is_valid() || glance.is_none()) return add_constant(value.ptr(), glance.is_valid());
    if (nb::isinstance<dlpack::Glance>(glance)) {
      return add_exchanged(value, *nb::inst_ptr<dlpack::Glance>(glance));
    }
    const nb::object seen = call(glance, value);
    is_valid_ &= !seen.is_none();
    if (!is_valid_) return;
    add_object(nb::object(seen[0]));
    add_array(value, nb::cast<u64>(seen[1]));
  }

  // It may hold arrays, as the input of an operator with several fields does.
  void add_tuple(const nb::tuple& values) {
    add_word(reinterpret_cast<i64>(&PyTuple_Type));
    add_word(values.size());
    for (size_t i = 0; is_valid_ && i < values.size(); ++i) add_argument(values[i]);
  }

  void add_exchanged(nb::handle value, const dlpack::Glance& glance) {
    const nb::object rest = call(glance.rest, value);
    dlpack::Tensor tensor;
    is_valid_ &= !rest.is_none() && glance.describe(value, tensor);
    if (!is_valid_) return;
    add_object(rest);
    add_array(value, reinterpret_cast<u64>(tensor.data) + tensor.byte_offset);
    add_word(tensor.device);
    add_word(tensor.rank);
    add_dimensions(tensor.rank, tensor.shape, tensor.strides);
  }

  void add_numpy(nb::handle value) {
    auto* const array = reinterpret_cast<PyArrayObject*>(value.ptr());
    add_array(value, address_of(value));
    add_object(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
    add_word(2 * PyArray_NDIM(array) + PyArray_ISWRITEABLE(array));
    add_dimensions(PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array));
  }

  template <class Integer>
  void add_dimensions(int rank, const Integer* shape, const Integer* strides) {
    for (int d = 0; d < rank; ++d) {
      add_word(shape[d]);
      add_word(strides[d]);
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

  const nb::dict& glances_;
  bool is_valid_ = true;
  int word_count_ = 0, object_count_ = 0, array_count_ = 0;
  i64 words_[kMostWords];
  u64 addresses_[kMostArrays];  // an Intel GPU's have the top bit set
  nb::object objects_[kMostObjects];
  nb::handle arrays_[kMostArrays];
};

}  // namespace dpreduce
