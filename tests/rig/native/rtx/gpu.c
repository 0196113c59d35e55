// Loads the real TensorRT-RTX provider (REAL_LIBRARY) and offers it a GPU.
// The provider accepts only GPUs that the runtime found in /sys, although its compiler needs none.
#include <dlfcn.h>

#include "onnxruntime_c_api.h"

enum { NVIDIA_VENDOR_ID = 0x10DE };

static void *plugin;
static const OrtHardwareDevice *gpu;
static __typeof__(((OrtEpFactory *)0)->GetSupportedDevices) real_devices;

static OrtStatus *devices(OrtEpFactory *factory, const OrtHardwareDevice *const *found, size_t found_count,
                          OrtEpDevice **listed, size_t capacity, size_t *count) {
  return real_devices(factory, &gpu, 1, listed, capacity, count);
}

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t capacity, size_t *count) {
  const OrtApi *api = base->GetApi(ORT_API_VERSION);
  plugin = dlopen(REAL_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  CreateEpApiFactoriesFn create = plugin ? dlsym(plugin, "CreateEpFactories") : NULL;
  if (!create) return api->CreateStatus(ORT_FAIL, dlerror());

  OrtKeyValuePairs *metadata;
  api->CreateKeyValuePairs(&metadata);
  api->AddKeyValuePair(metadata, "pci_bus_id", "0000:01:00.0");
  OrtStatus *status = api->GetEpApi()->CreateHardwareDevice(OrtHardwareDeviceType_GPU, NVIDIA_VENDOR_ID, 0,
                                                           "NVIDIA", metadata, (OrtHardwareDevice **)&gpu);
  api->ReleaseKeyValuePairs(metadata);
  if (status || (status = create(name, base, logger, factories, capacity, count))) return status;
  real_devices = factories[0]->GetSupportedDevices;
  factories[0]->GetSupportedDevices = devices;
  return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
  ReleaseEpApiFactoryFn release = dlsym(plugin, "ReleaseEpFactory");
  return release(factory);
}
