// Stands before Intel's Level Zero driver, and answers the two questions that need a card. SYCL's
// newer adapter cannot make a context unless memory becomes resident, nor free any unless events
// end.
#include <dlfcn.h>
#include <level_zero/ze_ddi.h>

namespace {

template <class Table>
ze_result_t from_driver(const char* getter, ze_api_version_t version, Table* table) {
  void* const driver = dlopen("libze_intel_gpu.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<ze_result_t (*)(ze_api_version_t, Table*)>(dlsym(driver, getter))(version,
                                                                                            table);
}

template <class... Arguments>
ze_result_t succeed(Arguments...) {
  return ZE_RESULT_SUCCESS;
}

}  // namespace

ze_result_t zeGetContextProcAddrTable(ze_api_version_t version, ze_context_dditable_t* table) {
  const ze_result_t status = from_driver("zeGetContextProcAddrTable", version, table);
  table->pfnMakeMemoryResident = succeed;
  return status;
}

ze_result_t zeGetEventProcAddrTable(ze_api_version_t version, ze_event_dditable_t* table) {
  const ze_result_t status = from_driver("zeGetEventProcAddrTable", version, table);
  table->pfnQueryStatus = succeed;
  return status;
}
