// The executor's loop: it allocates a program's scratch, and makes its launches. In Python, this
// would take longer than a small reduction. See dpreduce/_runtime/executor.py.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "buffers.hpp"
#include "cuda_call.hpp"
#include "gil.hpp"
#include "host_call.hpp"
#include "python_calls.hpp"

namespace dpreduce {

// The scalars of one launch: its own bytes, all the call's, or chosen words of the call's.
class Scalars {
 public:
  explicit Scalars(nb::handle given) : takes_all_(given.is_none()) {
    if (nb::isinstance<nb::bytes>(given)) own_ = own(nb::cast<nb::bytes>(given));
    if (!nb::isinstance<nb::tuple>(given)) return;
    for (const nb::handle word : given) {
      if (nb::isinstance<nb::bytes>(word)) {
        own_ += own(nb::cast<nb::bytes>(word));
      } else {
        copied_.push_back({kWord * nb::cast<size_t>(word), own_.size()});
        own_.append(kWord, '\0');
      }
    }
  }

  // The result may point into `room`.
  std::string_view of(std::string_view all, std::string& room) const {
    if (takes_all_) return all;
    if (copied_.empty()) return own_;
    room = own_;
    for (const auto [from, to] : copied_) {
      if (from + kWord > all.size()) throw std::invalid_argument("the call has too few scalars");
      std::memcpy(room.data() + to, all.data() + from, kWord);
    }
    return room;
  }

 private:
  static constexpr size_t kWord = 8;
  struct Copy {
    size_t from, to;
  };

  bool takes_all_;
  std::string own_;
  std::vector<Copy> copied_;
};

// As in dpreduce/_backends/__init__.py.
class Step {
 public:
  explicit Step(nb::handle fields)
      : scalars_(fields[1]),
        in_python_(fields[2]),
        call_(fields[3]),
        setting_(fields[4]),
        has_workspace_(nb::cast<bool>(fields[5])) {
    for (const nb::handle pair : fields[0]) {
      operands_.push_back({nb::cast<size_t>(pair[0]), nb::cast<i64>(pair[1])});
    }
    if (nb::isinstance<HostCall>(call_)) on_host_ = nb::cast<const HostCall*>(call_);
    if (nb::isinstance<cuda::Call>(call_)) on_gpu_ = nb::cast<const cuda::Call*>(call_);
  }

  // The workspace is the last buffer.
  void run(const Buffers& buffers, std::string_view all_scalars) const {
    std::string room;
    const std::string_view scalars = scalars_.of(all_scalars, room);
    if (on_host_) {
      on_host_->run(addresses_in(buffers), scalars.data(),
                    has_workspace_ ? buffers.back().address : 0,
                    setting_.is_none() ? 1 : nb::cast<int>(call(setting_)));
    } else if (!on_gpu_ || !ran_on_gpu(buffers, scalars)) {
      run_in_python(buffers, scalars);
    }
  }

 private:
  struct Operand {
    size_t place;
    i64 offset;
  };

  Addresses addresses_in(const Buffers& buffers) const {
    Addresses addresses;
    for (const auto [place, offset] : operands_) addresses.add(buffers[place].address + offset);
    return addresses;
  }

  // False, with nothing launched, in another context or in a graph, which Python has to see to.
  bool ran_on_gpu(const Buffers& buffers, std::string_view scalars) const {
    const auto stream = nb::cast<cuda::Handle>(call(setting_));
    const Addresses addresses = addresses_in(buffers);
    cuda::Workspace* const workspace =
        has_workspace_ ? nb::cast<cuda::Workspace*>(nb::handle(buffers.back().array)) : nullptr;
    const int status = [&] {
      const WithoutGil released;
      return on_gpu_->run(stream, addresses, workspace, 0, scalars, false);
    }();
    if (status > 0) on_gpu_->raise(status);
    return !status;
  }

  void run_in_python(const Buffers& buffers, std::string_view scalars) const {
    nb::list arrays, addresses;
    for (const auto [place, offset] : operands_) {
      arrays.append(nb::handle(buffers[place].array));
      addresses.append(buffers[place].address + offset);
    }
    const nb::handle workspace = has_workspace_ ? buffers.back().array : Py_None;
    call(in_python_, arrays, addresses, nb::bytes(scalars.data(), scalars.size()), workspace);
  }

  std::vector<Operand> operands_;
  Scalars scalars_;
  nb::object in_python_, call_, setting_;
  bool has_workspace_;
  const HostCall* on_host_ = nullptr;
  const cuda::Call* on_gpu_ = nullptr;
};

class Executable {
 public:
  // The buffers of a run are `given` arrays, and then one from each allocator.
  Executable(size_t given, const nb::list& allocators, const nb::list& steps)
      : given_(given), scratch_(allocators_of(allocators)) {
    for (const nb::handle fields : steps) steps_.emplace_back(fields);
  }

  size_t buffer_count() const { return given_ + scratch_.size(); }

  void run(Buffers& buffers, std::string_view scalars) const {
    if (buffers.size() != given_) throw std::invalid_argument("the count of arrays is wrong");
    for (const Allocator& allocator : scratch_) buffers.allocate(allocator);
    for (const Step& step : steps_) {
      if (&step != steps_.data() && parked_at_exit([] { return PyErr_CheckSignals(); }))
        throw nb::python_error();
      step.run(buffers, scalars);
    }
  }

  void launch(nb::handle arrays, nb::handle addresses, const nb::bytes& scalars) const {
    const nb::object owners = checked(PySequence_Fast(arrays.ptr(), "expected arrays")),
                     starts = checked(PySequence_Fast(addresses.ptr(), "expected addresses"));
    const size_t count = PySequence_Fast_GET_SIZE(owners.ptr());
    if (count != given_ || count != size_t(PySequence_Fast_GET_SIZE(starts.ptr()))) {
      throw std::invalid_argument("the count of arrays is wrong");
    }
    Buffers buffers(buffer_count());
    for (size_t i = 0; i < count; ++i) {
      buffers.add(nb::borrow(PySequence_Fast_GET_ITEM(owners.ptr(), i)),
                  nb::cast<u64>(nb::handle(PySequence_Fast_GET_ITEM(starts.ptr(), i))));
    }
    run(buffers, {scalars.c_str(), scalars.size()});
  }

 private:
  size_t given_;
  std::vector<Allocator> scratch_;
  std::vector<Step> steps_;
};

}  // namespace dpreduce
