// The Python extension: it runs host loops and hands out kernel images. It never links libsycl.
#include <nanobind/nanobind.h>

#include <cstring>
#include <string>
#include <vector>

#include "array_slot.hpp"
#include "call_key.hpp"
#include "catalog.hpp"
#include "cuda_call.hpp"
#include "dlpack.hpp"
#include "dpnp_gate.hpp"
#include "executable.hpp"
#include "gil.hpp"
#include "graph_walker.hpp"
#include "host_call.hpp"
#include "host_pool.hpp"
#include "quick_recorder.hpp"
#include "repeat.hpp"
#include "replay.hpp"
#include "section.hpp"
#include "threads.hpp"
#include "usm_pool.hpp"

using namespace dpreduce;

namespace {

void run_on_host(const HostCall& call, nb::handle addresses, const nb::bytes& scalars,
                 std::uintptr_t partials, int thread_count) {
  call.run(Addresses(addresses), scalars.c_str(), partials, thread_count);
}

int run_on_gpu(const cuda::Call& call, cuda::Handle stream, nb::handle addresses,
               cuda::Workspace* workspace, i64 table, const nb::bytes& scalars) {
  const Addresses arrays(addresses);
  const std::string_view values(scalars.c_str(), scalars.size());
  const WithoutGil released;
  return call.run(stream, arrays, workspace, table, values);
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
      const nb::bytes block(catalog::image_bytes() + entry->block_start, entry->block_size);
      return nb::make_tuple(block, entry->start, entry->size);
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

}  // namespace

NB_MODULE(_native, module) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  // Cached calls live until the interpreter is gone.
  nb::set_leak_warnings(false);
  nb::class_<HostCall>(module, "HostCall")
      .def(nb::init<const char*, const nb::tuple&, const nb::tuple&, const nb::bytes&,
                    std::uintptr_t, std::uintptr_t, const nb::bytes&, nb::object>())
      .def("run", run_on_host);
  nb::class_<cuda::Call>(module, "CudaCall")
      .def(nb::init<const nb::bytes&, cuda::Handle, cuda::Handle, unsigned, unsigned, bool,
                    const nb::bytes&, const nb::tuple&, const nb::bytes&, bool, nb::object>())
      .def("identify", &cuda::Call::identify)
      .def("run", run_on_gpu, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  nb::class_<cuda::Workspace>(module, "CudaWorkspace").def(nb::init<i64, i64, nb::object>());
  nb::class_<Executable>(module, "Executable")
      .def(nb::init<size_t, const nb::list&, const nb::list&>())
      .def("launch", &Executable::launch);
  nb::class_<Replay>(module, "Replay")
      .def(nb::init<nb::object, const nb::list&, const nb::list&, const nb::bytes&, nb::handle,
                    nb::object, nb::handle, nb::object>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg())
      .def("__call__", &Replay::run_on_tuples);
  nb::class_<GraphWalker>(module, "GraphWalker")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, nb::object>())
      .def("describe", &GraphWalker::describe)
      .def("readers", &GraphWalker::readers);
  nb::class_<QuickRecorder>(module, "QuickRecorder")
      .def(nb::init<const nb::dict&>())
      .def("record", &QuickRecorder::record)
      .def("node", &QuickRecorder::node)
      .def("read", &QuickRecorder::read)
      .def("make", &QuickRecorder::make)
      .def("indexed", &QuickRecorder::indexed, nb::arg(), nb::arg().none(), nb::arg())
      .def("view", &QuickRecorder::view, nb::arg(), nb::arg().none(), nb::arg() = false)
      .def("live", &QuickRecorder::live);
  nb::class_<ArraySlot>(module, "ArraySlot")
      .def(nb::init<nb::handle, const char*>())
      .def("contents", &ArraySlot::contents)
      .def("fill", &ArraySlot::fill, nb::arg(), nb::arg().none())
      .def("hold", &ArraySlot::hold)
      .def("new_array", &ArraySlot::new_array)
      .def_static("holders", &ArraySlot::holders);
  nb::class_<DpnpGate>(module, "DpnpGate")
      .def(nb::init<const nb::dict&>())
      .def("get", &DpnpGate::get)
      .def("set", &DpnpGate::set);
  nb::class_<DpnpHook>(module, "DpnpHook")
      .def(nb::init<nb::object, nb::object, nb::object, nb::object, bool>(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg().none(), nb::arg())
      .def("__call__", &DpnpHook::operator());
  nb::class_<Section>(module, "Section")
      .def(nb::init<bool, nb::object>())
      .def("__enter__", &Section::enter)
      .def("__exit__", [](Section& section, nb::args) { section.leave(); })
      .def_static("ask_on_leaving", &Section::ask_on_leaving);
  nb::class_<usm::Watch>(module, "UsmWatch")
      .def(nb::init<nb::handle, nb::handle>())
      .def("exists", &usm::Watch::exists);
  module.def("instruction_sets", instruction_sets);
  module.def("available_threads", threads::available);
  module.def("has_loop", [](const char* loop) { return catalog::find_loop(loop) != nullptr; });
  module.def("state_bytes", [](const char* loop) { return require_loop(loop).state_bytes; });
  module.def("image", image);
  module.def("image_names", image_names);
  module.def("address", address_of);
  module.def("strided", strided);
  module.def("usm_owners", usm::owners);
  module.def("usm_unreachable", usm::unreachable);
  module.def("repeat", repeat);
  nb::class_<dlpack::Glance>(module, "ExchangedGlance");
  module.def("exchanged_glance", dlpack::Glance::of, nb::arg().none(), nb::arg());
  module.attr("KEY_ALIGNMENT") = CallKey::kAlignment;
  module.def("prefer_huge_pages", host_pool::prefer_huge_pages);
  module.def("pooled", host_pool::pooled);
#if defined(DPREDUCE_X86_VARIANTS)
  module.attr("baseline_target") = "baseline";
#else
  module.attr("baseline_target") = "portable";
#endif
  module.attr("has_kernels") = catalog::kImages[0].name != nullptr;
}
