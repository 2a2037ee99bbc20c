// A layer for the OpenCL loader, under which no device has double precision.
#include <algorithm>
#include <cstring>
#include <vector>

namespace {

using DeviceInfo = int (*)(void*, unsigned, size_t, void*, size_t*);
constexpr int kDeviceInfoEntry = 3;
constexpr unsigned kExtensions = 0x1030, kDoubleConfig = 0x1032, kLayerVersion = 100;
DeviceInfo drivers_own;
std::vector<void*> entries;

int device_info(void* device, unsigned name, size_t size, void* value, size_t* written) {
  const int status = drivers_own(device, name, size, value, written);
  if (status || !value) return status;
  if (name == kDoubleConfig) std::memset(value, 0, size);
  if (name == kExtensions) {
    constexpr char kName[] = "cl_khr_fp64";
    if (char* found = std::strstr(static_cast<char*>(value), kName)) {
      std::fill_n(found, sizeof kName - 1, ' ');
    }
  }
  return status;
}

}  // namespace

extern "C" int clGetLayerInfo(unsigned name, size_t, void* value, size_t* written) {
  if (name != 0x4240) return -30;  // only the version is known
  if (value) std::memcpy(value, &kLayerVersion, sizeof kLayerVersion);
  if (written) *written = sizeof kLayerVersion;
  return 0;
}

extern "C" int clInitLayer(unsigned count, void* const* next, unsigned* own_count, void*** own) {
  entries.assign(next, next + count);
  drivers_own = reinterpret_cast<DeviceInfo>(next[kDeviceInfoEntry]);
  entries[kDeviceInfoEntry] = reinterpret_cast<void*>(device_info);
  *own_count = count;
  *own = entries.data();
  return 0;
}

// The loader that comes with dpnp 0.20 drops a layer that lacks these.
extern "C" int clInitLayerWithProperties(unsigned count, void* const* next, unsigned* own_count,
                                         void*** own, const void*) {
  return clInitLayer(count, next, own_count, own);
}

extern "C" int clDeinitLayer() { return 0; }
