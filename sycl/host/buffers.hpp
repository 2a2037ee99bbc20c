// The arrays of one run of a program, each with its address.
#pragma once

#include <memory>
#include <vector>

#include "python_calls.hpp"

namespace dpreduce {

// As in dpreduce/_arrays/base.py. A workspace that only its back end reads has no `address_of`.
struct Allocator {
  nb::object allocate, address_of;
};

inline std::vector<Allocator> allocators_of(const nb::list& pairs) {
  std::vector<Allocator> allocators;
  for (const nb::handle pair : pairs) allocators.push_back({pair[0], pair[1]});
  return allocators;
}

// Keeps its arrays alive. A small call's stay off the heap, which would show in its time.
class Buffers {
 public:
  struct Buffer {
    PyObject* array;
    u64 address;
  };

  explicit Buffers(size_t capacity) : many_(capacity > kFew ? new Buffer[capacity] : nullptr) {}
  Buffers(const Buffers&) = delete;
  ~Buffers() {
    // Freeing a device's memory may give up the GIL.
    parked_at_exit([&] {
      while (size_) Py_DECREF(all_[--size_].array);
    });
  }

  void add(nb::object array, u64 address) { all_[size_++] = {array.release().ptr(), address}; }

  void allocate(const Allocator& allocator) {
    nb::object array = call(allocator.allocate);
    const nb::handle address_of = allocator.address_of;
    const u64 address = address_of.is_none() ? 0 : nb::cast<u64>(call(address_of, array));
    add(std::move(array), address);
  }

  size_t size() const { return size_; }
  const Buffer& operator[](size_t place) const { return all_[place]; }
  const Buffer& back() const { return all_[size_ - 1]; }

 private:
  static constexpr size_t kFew = 32;
  Buffer few_[kFew];
  std::unique_ptr<Buffer[]> many_;
  Buffer* all_ = many_ ? many_.get() : few_;
  size_t size_ = 0;
};

}  // namespace dpreduce
