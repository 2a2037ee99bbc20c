// The Python extension: it runs host loops and hands out kernel images. It never links libsycl.
#include <nanobind/nanobind.h>
#include <sys/mman.h>

#include <cstring>
#include <dpreduce/gemm/problem.hpp>
#include <dpreduce/simd/schedule.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "catalog.hpp"
#include "cuda_call.hpp"
#include "threads.hpp"

namespace nb = nanobind;
using namespace dpreduce;

namespace {

template <class T>
T unpack(const nb::bytes& packed) {
  if (packed.size() != sizeof(T)) throw std::invalid_argument("a packed struct has the wrong size");
  return load<T>(packed.c_str());
}

const catalog::Entry& require_loop(const char* name) {
  const catalog::Entry* const entry = catalog::find_loop(name);
  if (!entry) throw std::invalid_argument(std::string("this build has no loop ") + name);
  return *entry;
}

// Several times quicker than NumPy's own ways to an array's address.
std::uintptr_t address(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto first = reinterpret_cast<std::uintptr_t>(view.buf);
  PyBuffer_Release(&view);
  return first;
}

// One planned reduction, ready to run on any arrays with its layout.
class HostCall {
 public:
  HostCall(const char* loop, const nb::bytes& problem, const nb::bytes& schedule,
           const nb::bytes& table, const nb::bytes& shifts, bool normalises)
      : loop_(require_loop(loop).loop),
        problem_(unpack<Problem>(problem)),
        schedule_(unpack<simd::Schedule>(schedule)),
        table_(table.size() / sizeof(Dim)),
        shifts_(unpack<Shifts>(shifts)),
        second_(normalises ? Finish::kApply : Finish::kSecondPass) {
    if (!table_.empty()) std::memcpy(table_.data(), table.c_str(), table_.size() * sizeof(Dim));
  }

  void run(std::uintptr_t in, std::uintptr_t other, std::uintptr_t mask, std::uintptr_t out,
           std::uintptr_t partials, int thread_count) const {
    const auto at = [](std::uintptr_t address) { return reinterpret_cast<char*>(address); };
    const Buffers buffers{{at(in + shifts_.in), at(other + shifts_.other), at(mask + shifts_.mask)},
                          at(out + shifts_.out),
                          at(partials),
                          nullptr,
                          table_.data()};
    Problem problem = problem_;
    const auto pass = [&](int count) {
      threads::run(schedule_.jobs(problem), count,
                   [&](i64 job) { loop_(&buffers, &problem, &schedule_, job); });
    };
    pass(thread_count);
    if (problem.finish == Finish::kFirstPass) {
      problem.finish = second_;
      const i64 states = problem.splits() * problem.kept.outer_count * problem.kept.inner.size;
      pass(second_ == Finish::kSecondPass && states < kStatesWorthThreads ? 1 : thread_count);
    }
  }

  // For a plan of one job and no scratch.
  void between_buffers(nb::handle source, nb::handle target) const {
    const std::uintptr_t in = address(source), out = address(target);
    const nb::gil_scoped_release released;
    run(in, in, in, out, 0, 1);
  }

 private:
  static constexpr i64 kStatesWorthThreads = 4096;

  catalog::Loop loop_;
  Problem problem_;
  simd::Schedule schedule_;
  std::vector<Dim> table_;
  Shifts shifts_;
  Finish second_;
};

// One step of a planned product.
class HostGemm {
 public:
  HostGemm(const char* loop, const nb::bytes& problem)
      : loop_(require_loop(loop).loop), problem_(unpack<gemm::Problem>(problem)) {}

  // The call's offsets count from its first operand.
  void run(std::uintptr_t first_operand, const nb::bytes& packed_call, int thread_count) const {
    const auto call = unpack<gemm::Call>(packed_call);
    char* const base = reinterpret_cast<char*>(first_operand);
    const gemm::Buffers buffers{base, base, base, base, base};
    const nb::gil_scoped_release released;
    threads::run(problem_.jobs, thread_count,
                 [&](i64 job) { loop_(&buffers, &call, &problem_, job); });
  }

 private:
  catalog::Loop loop_;
  gemm::Problem problem_;
};

void make_cuda_call(cuda::Call* call, const nb::bytes& driver, cuda::Handle context,
                    cuda::Handle kernel, unsigned group_size, const nb::bytes& shifts,
                    const nb::bytes& schedule, const nb::tuple& passes) {
  const auto own = [](const nb::bytes& bytes) { return std::string(bytes.c_str(), bytes.size()); };
  std::vector<cuda::Call::Pass> copies;
  for (const nb::handle pass : passes) {
    copies.emplace_back(own(nb::cast<nb::bytes>(pass[0])), nb::cast<unsigned>(pass[1]));
  }
  new (call) cuda::Call(unpack<cuda::Driver>(driver), context, kernel, group_size, own(shifts),
                        own(schedule), std::move(copies));
}

// Those that this processor can run, best first.
nb::list instruction_sets() {
  nb::list names;
#if defined(DPREDUCE_X86_VARIANTS)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    names.append("avx512");
  }
  if (avx2) names.append("avx2");
#endif
  names.append("baseline");
  return names;
}

nb::object image(const char* name) {
  for (const catalog::Image* entry = catalog::kImages; entry->name; ++entry) {
    if (std::strcmp(entry->name, name) == 0) {
      return nb::bytes(catalog::image_bytes() + entry->offset, entry->size);
    }
  }
  return nb::none();
}

nb::list image_names() {
  nb::list names;
  for (const catalog::Image* entry = catalog::kImages; entry->name; ++entry) {
    names.append(entry->name);
  }
  return names;
}

// A large result is written once, and faulting it in 4 KB at a time takes longer than computing it.
void prefer_huge_pages([[maybe_unused]] std::uintptr_t start, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr std::uintptr_t kPage = 2 << 20;
  const std::uintptr_t first = (start + kPage - 1) & -kPage, end = (start + bytes) & -kPage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

}  // namespace

NB_MODULE(_native, module) {
  // Cached calls live until the interpreter is gone.
  nb::set_leak_warnings(false);
  nb::class_<HostCall>(module, "HostCall")
      .def(nb::init<const char*, const nb::bytes&, const nb::bytes&, const nb::bytes&,
                    const nb::bytes&, bool>())
      .def("run", &HostCall::run, nb::call_guard<nb::gil_scoped_release>())
      .def("between_buffers", &HostCall::between_buffers);
  nb::class_<cuda::Call>(module, "CudaCall")
      .def("__init__", make_cuda_call)
      .def("identify", &cuda::Call::identify)
      .def("run", &cuda::Call::run, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<HostGemm>(module, "HostGemm")
      .def(nb::init<const char*, const nb::bytes&>())
      .def("run", &HostGemm::run);
  module.def("instruction_sets", instruction_sets);
  module.def("available_threads", threads::available);
  module.def("state_bytes", [](const char* loop) { return require_loop(loop).state_bytes; });
  module.def("image", image);
  module.def("image_names", image_names);
  module.def("address", address);
  module.def("prefer_huge_pages", prefer_huge_pages);
  module.attr("has_kernels") = catalog::kImages[0].name != nullptr;
}
