// Reads an array's layout through the C functions of DLPack's exchange interface, which is quicker
// than asking PyTorch for each attribute.
#pragma once

#include <utility>

#include "arguments.hpp"

namespace dpreduce::dlpack {

// DLTensor. It points into the array, so it is good only until Python runs again.
struct Tensor {
  char* data;
  i64 device;  // its type and number
  i32 rank;
  u32 type;
  const i64 *shape, *strides;
  u64 byte_offset;
};

// The start of DLPackExchangeAPI.
struct Exchange {
  static constexpr const char* kCapsuleName = "dlpack_exchange_api";
  u32 major_version, minor_version;
  const void* unused[4];
  int (*describe)(void* array, Tensor*);  // optional
};

struct Glance {
  const Exchange* exchange;
  nb::object rest;  // gives all else that tells arrays apart, or None to refuse one

  // None unless the library offers what this needs.
  static nb::object of(nb::handle capsule, nb::object rest) {
    if (!PyCapsule_IsValid(capsule.ptr(), Exchange::kCapsuleName)) return nb::none();
    const auto* const exchange =
        static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), Exchange::kCapsuleName));
    if (exchange->major_version != 1 || !exchange->describe) return nb::none();
    return nb::cast(Glance{exchange, std::move(rest)});
  }

  // False for one that is sparse or has no memory. The usual way then says so.
  bool describe(nb::handle array, Tensor& tensor) const {
    if (!exchange->describe(array.ptr(), &tensor)) return tensor.strides || !tensor.rank;
    PyErr_Clear();
    return false;
  }
};

}  // namespace dpreduce::dlpack
