// The Python extension: it runs host loops and hands out kernel images. It never links libsycl.
#include <nanobind/nanobind.h>
#include <sys/mman.h>

#include <cstring>
#include <string>
#include <vector>

#include "catalog.hpp"
#include "cuda_call.hpp"
#include "gil.hpp"
#include "host_call.hpp"
#include "numpy_calls.hpp"
#include "threads.hpp"

using namespace dpreduce;

namespace {

void make_cuda_call(cuda::Call* call, const nb::bytes& driver, cuda::Handle context,
                    cuda::Handle kernel, unsigned group_size, bool starts_early,
                    const nb::bytes& shifts, const nb::bytes& schedule, const nb::tuple& passes) {
  const auto own = [](const nb::bytes& bytes) { return std::string(bytes.c_str(), bytes.size()); };
  std::vector<cuda::Call::Pass> copies;
  for (const nb::handle pass : passes) {
    copies.emplace_back(own(nb::cast<nb::bytes>(pass[0])), nb::cast<unsigned>(pass[1]));
  }
  new (call) cuda::Call(unpack<cuda::Driver>(driver), context, kernel, group_size, starts_early,
                        own(shifts), own(schedule), std::move(copies));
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
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  // Cached calls live until the interpreter is gone.
  nb::set_leak_warnings(false);
  nb::class_<HostCall>(module, "HostCall")
      .def(nb::init<const char*, const nb::bytes&, const nb::bytes&, const nb::bytes&,
                    const nb::bytes&, bool>())
      .def("run", &HostCall::run, nb::call_guard<WithoutGil>());
  nb::class_<NumpyCalls>(module, "NumpyCalls")
      .def(nb::init<nb::callable>())
      .def("run", &NumpyCalls::run)
      .def("cache_clear", &NumpyCalls::clear);
  nb::class_<cuda::Call>(module, "CudaCall")
      .def("__init__", make_cuda_call)
      .def("identify", &cuda::Call::identify)
      .def("run", &cuda::Call::run, nb::call_guard<WithoutGil>());
  nb::class_<HostGemm>(module, "HostGemm")
      .def(nb::init<const char*, const nb::bytes&>())
      .def("run", &HostGemm::run);
  module.def("instruction_sets", instruction_sets);
  module.def("available_threads", threads::available);
  module.def("state_bytes", [](const char* loop) { return require_loop(loop).state_bytes; });
  module.def("image", image);
  module.def("image_names", image_names);
  module.def("address", [](nb::handle array) { return address(as_array(array)); });
  module.def("prefer_huge_pages", prefer_huge_pages);
  module.attr("has_kernels") = catalog::kImages[0].name != nullptr;
}
