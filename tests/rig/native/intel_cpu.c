// Loads the real OpenVINO plugin (REAL_LIBRARY) and tells it that the CPU is Intel's.
// The plugin lists only Intel hardware, although its CPU backend runs on any x86-64.
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "onnxruntime_c_api.h"

enum { INTEL_VENDOR_ID = 0x8086, MAX_API_SLOTS = 1024 };

static const OrtApiBase *real_base;
static const OrtApi *real_api;
static void *plugin;

// The runtime's table may be longer than these headers know, and the plugin may use the rest.
static union {
  OrtApi api;
  void *slots[MAX_API_SLOTS];
} patched;

static bool is_cpu(const OrtHardwareDevice *device) {
  return real_api->HardwareDevice_Type(device) == OrtHardwareDeviceType_CPU;
}

static uint32_t vendor_id(const OrtHardwareDevice *device) {
  return is_cpu(device) ? INTEL_VENDOR_ID : real_api->HardwareDevice_VendorId(device);
}

static const char *vendor(const OrtHardwareDevice *device) {
  return is_cpu(device) ? "Intel" : real_api->HardwareDevice_Vendor(device);
}

// Every version of the API is the same table, so one copy serves them all.
static const OrtApi *get_api(uint32_t version) { return real_base->GetApi(version) ? &patched.api : NULL; }

static const char *get_version(void) { return real_base->GetVersionString(); }

static const OrtApiBase patched_base = {get_api, get_version};

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t capacity, size_t *count) {
  real_base = base;
  real_api = base->GetApi(1);
  // The table's length cannot be asked for. What follows it is more of the runtime's constant data.
  memcpy(patched.slots, real_api, sizeof patched.slots);
  patched.api.HardwareDevice_VendorId = vendor_id;
  patched.api.HardwareDevice_Vendor = vendor;

  plugin = dlopen(REAL_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  CreateEpApiFactoriesFn create = plugin ? dlsym(plugin, "CreateEpFactories") : NULL;
  if (!create) return real_api->CreateStatus(ORT_FAIL, dlerror());
  return create(name, &patched_base, logger, factories, capacity, count);
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
  ReleaseEpApiFactoryFn release = dlsym(plugin, "ReleaseEpFactory");
  return release(factory);
}
