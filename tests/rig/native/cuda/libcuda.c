// CUDA's driver API for one device, whose memory is the host's and whose streams do nothing.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <string.h>

#include "trace.h"

enum { SUCCESS = 0, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };
enum { COMPUTE_CAPABILITY_MAJOR = 75, MAX_CONTEXT_DEPTH = 16 };
static const size_t TOTAL_BYTES = (size_t)16 << 30;

static char primary_context;
static atomic_size_t used_bytes;

// As in the real driver, each thread has its own stack of contexts, and most calls need one on it.
static _Thread_local void *contexts[MAX_CONTEXT_DEPTH];
static _Thread_local int depth;

#define NEEDS_CONTEXT if (!depth) return INVALID_CONTEXT

int cuInit(unsigned flags) { return TRACED(0); }
int cuDriverGetVersion(int *version) { *version = 13000; return TRACED(0); }
int cuGetErrorName(int error, const char **name) { *name = "CUDA_ERROR_STUB"; return SUCCESS; }
int cuGetErrorString(int error, const char **text) { *text = "error in the stub driver"; return SUCCESS; }

int cuDeviceGetCount(int *count) { *count = 1; return TRACED(0); }
int cuDeviceGet(int *device, int ordinal) { *device = 0; return ordinal ? INVALID_DEVICE : TRACED(0); }
int cuDeviceGetName(char *name, int bytes, int device) { snprintf(name, bytes, "Stub GPU"); return TRACED(0); }
int cuDeviceTotalMem(size_t *bytes, int device) { *bytes = TOTAL_BYTES; return TRACED(0); }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute == COMPUTE_CAPABILITY_MAJOR ? 9 : 0;
  return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &primary_context; return TRACED(0); }
int cuDevicePrimaryCtxRelease(int device) { return TRACED(0); }
int cuCtxGetCurrent(void **context) { *context = depth ? contexts[depth - 1] : NULL; return SUCCESS; }
int cuCtxSynchronize(void) { NEEDS_CONTEXT; return TRACED(0); }

int cuCtxSetCurrent(void *context) {
  if (depth) depth--;
  if (context) contexts[depth++] = context;
  return TRACED(0);
}

int cuCtxPushCurrent(void *context) {
  if (!context || depth == MAX_CONTEXT_DEPTH) return INVALID_CONTEXT;
  contexts[depth++] = context;
  return TRACED(0);
}

int cuCtxPopCurrent(void **context) {
  NEEDS_CONTEXT;
  depth--;
  if (context) *context = contexts[depth];
  return TRACED(0);
}

int cuStreamCreate(void **stream, unsigned flags) { NEEDS_CONTEXT; *stream = malloc(1); return TRACED(*stream); }
int cuStreamSynchronize(void *stream) { return TRACED(stream); }
int cuStreamDestroy(void *stream) { TRACED(stream); free(stream); return SUCCESS; }

int cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
  NEEDS_CONTEXT;
  *free_bytes = TOTAL_BYTES - used_bytes;
  *total_bytes = TOTAL_BYTES;
  return TRACED(0);
}

int cuMemAlloc(void **address, size_t bytes) {
  NEEDS_CONTEXT;
  *address = malloc(bytes);
  used_bytes += malloc_usable_size(*address);
  return TRACED(bytes);
}

int cuMemFree(void *address) { used_bytes -= malloc_usable_size(address); free(address); return TRACED(0); }
int cuMemAllocHost(void **address, size_t bytes) { NEEDS_CONTEXT; *address = malloc(bytes); return TRACED(bytes); }
int cuMemHostAlloc(void **address, size_t bytes, unsigned flags) { return cuMemAllocHost(address, bytes); }
int cuMemFreeHost(void *address) { free(address); return TRACED(0); }
int cuMemcpyHtoD(void *to, void *from, size_t bytes) { NEEDS_CONTEXT; memmove(to, from, bytes); return TRACED(bytes); }
int cuMemcpyDtoH(void *to, void *from, size_t bytes) { NEEDS_CONTEXT; memmove(to, from, bytes); return TRACED(bytes); }

// How cuda-bindings finds every other function. The real driver, too, succeeds for a name that it lacks.
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *missing) {
  void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = dlsym(self, name);
  dlclose(self);
  if (missing) *missing = !*function;
  return SUCCESS;
}
