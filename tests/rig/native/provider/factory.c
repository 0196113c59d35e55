// The library's entry points. Each registration makes one factory, named as it was registered.
#include <stdio.h>
#include <stdlib.h>

#include "provider.h"

const OrtApi *ort;
const OrtEpApi *ort_ep;

typedef struct {
  OrtEpFactory base;
  char name[NAME_BYTES];
  OrtMemoryInfo *device_memory, *pinned_memory;
} Factory;

static const char *get_name(const OrtEpFactory *factory) { return ((const Factory *)factory)->name; }
static const char *get_vendor(const OrtEpFactory *factory) { return "Test"; }
static uint32_t get_vendor_id(const OrtEpFactory *factory) { return VENDOR_ID; }
static const char *get_version(const OrtEpFactory *factory) { return "1.0.0"; }
static bool is_stream_aware(const OrtEpFactory *factory) { return true; }

static OrtStatus *get_devices(OrtEpFactory *base, const OrtHardwareDevice *const *hardware, size_t hardware_count,
                              OrtEpDevice **devices, size_t capacity, size_t *count) {
  Factory *factory = (Factory *)base;
  *count = 0;
  for (size_t i = 0; i < hardware_count; i++) {
    if (ort->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU) continue;
    TRY(ort_ep->CreateEpDevice(base, hardware[i], NULL, NULL, &devices[0]));
    *count = 1;
    TRY(ort_ep->EpDevice_AddAllocatorInfo(devices[0], factory->device_memory));
    return ort_ep->EpDevice_AddAllocatorInfo(devices[0], factory->pinned_memory);
  }
  return NULL;
}

static OrtStatus *create_session(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                                 const OrtKeyValuePairs *const *metadata, size_t count,
                                 const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **session) {
  return new_session(get_name(factory), options, session);
}

static void release_session(OrtEpFactory *factory, OrtEp *session) {
  trace("session_release");
  free(session);
}

static OrtStatus *create_allocator(OrtEpFactory *base, const OrtMemoryInfo *info, const OrtKeyValuePairs *options,
                                   OrtAllocator **allocator) {
  Factory *factory = (Factory *)base;
  bool on_device = ort->MemoryInfoGetDeviceMemType(info) == OrtDeviceMemoryType_DEFAULT;
  *allocator = new_allocator(on_device ? factory->device_memory : factory->pinned_memory);
  return NULL;
}

static void release_allocator(OrtEpFactory *factory, OrtAllocator *allocator) { free(allocator); }

static OrtStatus *create_data_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer) {
  *transfer = new_data_transfer();
  return NULL;
}

static OrtStatus *create_stream(OrtEpFactory *factory, const OrtMemoryDevice *device,
                                const OrtKeyValuePairs *options, OrtSyncStreamImpl **stream) {
  *stream = new_stream();
  return NULL;
}

static OrtStatus *describe_memory(const char *name, OrtDeviceMemoryType type, OrtMemoryInfo **info) {
  return ort->CreateMemoryInfo_V2(name, OrtMemoryInfoDeviceType_GPU, VENDOR_ID, 0, type, 0, OrtDeviceAllocator, info);
}

EXPORT OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *api, const OrtLogger *logger,
                                    OrtEpFactory **factories, size_t capacity, size_t *count) {
  ort = api->GetApi(API_VERSION);
  ort_ep = ort->GetEpApi();
  trace_to(getenv("TEST_EP_TRACE_FILE"));

  Factory *factory = calloc(1, sizeof *factory);
  factory->base = (OrtEpFactory){.ort_version_supported = API_VERSION,
                                 .GetName = get_name,
                                 .GetVendor = get_vendor,
                                 .GetVendorId = get_vendor_id,
                                 .GetVersion = get_version,
                                 .GetSupportedDevices = get_devices,
                                 .CreateEp = create_session,
                                 .ReleaseEp = release_session,
                                 .CreateAllocator = create_allocator,
                                 .ReleaseAllocator = release_allocator,
                                 .CreateDataTransfer = create_data_transfer,
                                 .IsStreamAware = is_stream_aware,
                                 .CreateSyncStreamForDevice = create_stream};
  snprintf(factory->name, sizeof factory->name, "%s", name);
  TRY(describe_memory("Cuda", OrtDeviceMemoryType_DEFAULT, &factory->device_memory));
  TRY(describe_memory("CudaPinned", OrtDeviceMemoryType_HOST_ACCESSIBLE, &factory->pinned_memory));
  factories[0] = &factory->base;
  *count = 1;
  return NULL;
}

EXPORT OrtStatus *ReleaseEpFactory(OrtEpFactory *base) {
  Factory *factory = (Factory *)base;
  trace("factory_release");
  ort->ReleaseMemoryInfo(factory->device_memory);
  ort->ReleaseMemoryInfo(factory->pinned_memory);
  free(factory);
  return NULL;
}
