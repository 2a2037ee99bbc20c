// Makes a call again from its arguments: it allocates the results, runs the executable, and returns
// them. dpreduce/_runtime/replay.py decides which calls it can serve.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "buffers.hpp"
#include "executable.hpp"
#include "numpy_api.hpp"
#include "python_calls.hpp"

namespace dpreduce {

class Replay {
 public:
  // Each input is the position of an argument, or a constant NumPy array. A call returns its
  // argument at `out`, or else its results through `gather`. `wrapping` is None, or the functions
  // that unwrap an argument and wrap a result. The error `declined` sends the call the usual way.
  Replay(nb::object executable, const nb::list& inputs, const nb::list& results,
         const nb::bytes& scalars, nb::handle out, nb::object gather, nb::handle wrapping,
         nb::object declined)
      : owner_(std::move(executable)),
        executable_(nb::cast<const Executable*>(owner_)),
        results_(allocators_of(results)),
        scalars_(own(scalars)),
        gather_(std::move(gather)),
        declined_(std::move(declined)) {
    for (const nb::handle input : inputs) {
      inputs_.push_back({PyLong_Check(input.ptr()) ? nb::cast<int>(input) : -1, nb::borrow(input)});
    }
    if (inputs_.size() + results_.size() > executable_->buffer_count()) {
      throw std::invalid_argument("the count of arrays is wrong");
    }
    if (!out.is_none()) out_ = nb::cast<int>(out);
    if (!wrapping.is_none()) unwrapped_ = wrapping[0], wrapped_ = wrapping[1];
  }

  // None sends the call the usual way.
  nb::object run(const nb::handle* arrays, const u64* addresses) const {
    Buffers buffers(executable_->buffer_count());
    for (const auto& [position, constant] : inputs_) {
      if (position < 0) {
        buffers.add(constant, address_of(constant));
      } else {
        const nb::handle array = arrays[position];
        buffers.add(unwrapped_ ? call(unwrapped_, array) : nb::borrow(array), addresses[position]);
      }
    }
    try {
      for (const Allocator& allocator : results_) buffers.allocate(allocator);
    } catch (const nb::python_error& error) {
      // PyTorch's error for a lack of memory, which the usual way translates.
      if (error.matches(PyExc_RuntimeError)) return nb::none();
      throw;
    }
    try {
      executable_->run(buffers, scalars_);
    } catch (const nb::python_error& error) {
      if (error.matches(declined_)) return nb::none();
      throw;
    }
    if (out_) return nb::borrow(arrays[*out_]);
    if (gather_.is_none()) return result(buffers, 0);
    const nb::object all = tuple_of(results_.size(), [&](int i) { return result(buffers, i); });
    return checked(vectorcall(gather_, PySequence_Fast_ITEMS(all.ptr()), results_.size()));
  }

  nb::object run_on_tuples(const nb::tuple& arrays, const nb::tuple& addresses) const {
    std::vector<nb::handle> objects;
    std::vector<u64> numbers;
    for (const nb::handle array : arrays) objects.push_back(array);
    for (const nb::handle address : addresses) numbers.push_back(nb::cast<u64>(address));
    return run(objects.data(), numbers.data());
  }

 private:
  struct Input {
    int position;
    nb::object constant;
  };

  nb::object result(const Buffers& buffers, size_t number) const {
    const nb::handle array = buffers[inputs_.size() + number].array;
    return wrapped_ ? call(wrapped_, array) : scalar_if_0d(nb::borrow(array));
  }

  nb::object owner_;
  const Executable* executable_;
  std::vector<Input> inputs_;
  std::vector<Allocator> results_;
  std::string scalars_;
  std::optional<int> out_;
  nb::object gather_, declined_, unwrapped_, wrapped_;
};

}  // namespace dpreduce
